"""The frozen trunk, which runs once for each sample."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.config.settings import Speed
from ouda_core.inputs.fingerprints import digests
from ouda_core.inputs.images import pixels_of
from ouda_core.inputs.prepare import ReadSamples
from ouda_core.interfaces.model import Layer
from ouda_core.networks.network import Network
from ouda_core.networks.table import Inputs
from ouda_core.support.isolation import mixed_precision, plain_mode
from ouda_core.support.progress import tracked
from ouda_core.support.rows import Rows, held
from ouda_core.support.turns import exclusive
from ouda_core.trunk.cache import OutputStore, cache_folder, cache_key
from ouda_core.trunk.folding import folded
from ouda_core.trunk.layers import Stops, Visit

# Up to this many numbers are kept in memory; more are read from where they lie.
_HELD_NUMBERS = 64_000_000
# A CPU takes this many input numbers at once, four photos, so that the activations stay in its cache.
_CPU_PIECE = 4 * 3 * 224 * 224


@contextmanager
def output_folder(*, cache: bool) -> Iterator[Path]:
    """Where trunk outputs go. A memory map outlives its file, so a scratch folder can go at once."""
    if cache:
        yield cache_folder() / "features"
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


def try_images(network: Network, inputs: ReadSamples, what: str) -> None:
    """Decode every file, as only that shows a truncated one."""
    if not isinstance(inputs, np.ndarray):
        for file in tracked(inputs, f"Reading the {what}"):
            pixels_of(file, network.preprocessing.pixel_range if network.preprocessing else None)


def _computes_weights(layers: nn.Module) -> bool:
    """Weight norm and pruning write a weight at each call, which folding would freeze."""
    return any(isinstance(each, nn.Conv2d) and "weight" in vars(each) for each in layers.modules())


class Trunk:
    def __init__(self, network: Network, layers: nn.Module, device: torch.device, speed: Speed) -> None:
        """`layers` are the network's frozen ones."""
        self._network = network
        self.layers = layers
        self.device = device
        self.embedded = 0
        """How many samples `over` had to compute, and did not find in the cache."""
        self._speed = speed
        self._has_weights = bool(list(layers.parameters()))
        self._folded: nn.Module | None = None
        self._stops: Stops | None = None
        self._autocasts = speed.precision == "bfloat16"

    def __call__(self, inputs: Inputs, stops: Sequence[Layer] = (), visit: Visit | None = None) -> Tensor:
        """`visit` sees the values at each of the `stops`, piece by piece in the order of the samples."""
        with plain_mode(self.device):
            placed: Any = self._network.placed(inputs, self.device)
            if self._folded is None or (stops and self._stops is None):
                self._prepare(placed, stops)
            if not (stops and visit and self._stops):
                return self._run(self._fastest, placed)
            return self._run(partial(self._stops.run, visit), placed)

    @exclusive()
    def _prepare(self, placed: Any, stops: Sequence[Layer]) -> None:
        """Once, even if forks ask at the same time."""
        if self._folded is None:
            may_fold = self._network.takes_noise and not _computes_weights(self.layers)
            self._folded = folded(self.layers, placed) if may_fold else self.layers
        if stops and self._stops is None:
            self._stops = Stops(self._network, self._folded, stops)

    @cached_property
    def _fastest(self) -> Callable[[Tensor], Tensor]:
        assert self._folded is not None
        wanted = self._speed.compile and self._has_weights
        return torch.compile(self._folded, options={"freezing": True}) if wanted else self._folded

    def _run(self, forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        if not self._has_weights:
            return forward(inputs)
        splits = inputs.is_cpu and not self._network.mixes_samples
        size = max(1, _CPU_PIECE // inputs[0].numel()) if splits else len(inputs)
        with mixed_precision(self.device, wanted=self._autocasts):
            if len(inputs) <= size:
                return forward(inputs).to(torch.float32, copy=True)
            return torch.cat([forward(piece).float() for piece in inputs.split(size)])

    @cached_property
    def _key(self) -> str:
        network = self._network
        preprocessing = network.preprocessing and network.preprocessing.model_dump(mode="json")
        # An edit of `prepare` shows in what it makes of the example.
        prepared = {"example": network.prepare(network.example)} if network.prepare else {}
        description = [repr(self.layers), preprocessing, self.device.type]
        return cache_key(description + self._speed.departures(), self.layers.state_dict() | prepared)

    def over(self, inputs: ReadSamples, what: str, folder: Path) -> Rows:
        """The trunk's output for a data set. Every sample is read now, so a bad one shows at once."""
        prepared = self._network.rows(inputs)
        on_demand = Rows(len(prepared), lambda rows: self(prepared.take(rows)))
        shape = tuple(on_demand.take(np.zeros(1, int)).shape[1:])
        fits = len(prepared) * int(np.prod(shape)) <= _HELD_NUMBERS
        if not self._has_weights:
            if fits:
                return held(torch.cat([batch for _, batch in on_demand.chunks()]))
            try_images(self._network, inputs, what)
            return on_demand
        store = OutputStore(folder / self._key, shape)
        mapped, places, computed = store.fill(digests(inputs), on_demand.take, f"Embedding the {what}")
        self.embedded += computed
        stored = Rows(len(places), lambda rows: torch.from_numpy(mapped[places[rows]]).to(self.device))
        return held(stored.take(np.arange(len(places)))) if fits else stored
