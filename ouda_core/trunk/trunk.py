"""The frozen trunk, which runs once for each sample."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.config.settings import Speed
from ouda_core.inputs.fingerprints import digests
from ouda_core.inputs.images import read_image
from ouda_core.inputs.prepare import Prepared
from ouda_core.inputs.table import Inputs, Table
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.model import Layer
from ouda_core.support.isolation import mixed_precision, plain_mode
from ouda_core.support.own.module import UpToHead
from ouda_core.support.progress import tracked
from ouda_core.support.rows import Rows, held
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


def try_images(inputs: np.ndarray | Sequence[Path], what: str) -> None:
    """Decode every file, as only that shows a truncated one."""
    if not isinstance(inputs, np.ndarray):
        for file in tracked(inputs, f"Reading the {what}"):
            read_image(file)


def _may_fold(layers: nn.Module) -> bool:
    """Weight norm and pruning write a weight at each call, and packed inputs cannot be probed with noise."""
    computed = any(isinstance(each, nn.Conv2d) and "weight" in vars(each) for each in layers.modules())
    return not computed and not any(isinstance(each, UpToHead) and each.packing for each in layers.children())


class Trunk:
    def __init__(
        self, layers: nn.Module, preprocessing: Preprocessing | None, device: torch.device, speed: Speed
    ) -> None:
        self.layers = layers
        self.preprocessing = preprocessing
        self.device = device
        self.embedded = 0
        """How many samples `over` had to compute, and did not find in the cache."""
        self._speed = speed
        self._has_weights = bool(list(layers.parameters()))
        self._splits = not any(
            isinstance(each, UpToHead) and each.mixes_samples for each in layers.children()
        )
        self._folded: nn.Module | None = None
        self._stops: Stops | None = None
        self._autocasts = speed.precision == "bfloat16"

    def __call__(self, inputs: Inputs, stops: Sequence[Layer] = (), visit: Visit | None = None) -> Tensor:
        """`visit` sees the values at each of the `stops`, piece by piece in the order of the samples."""
        with plain_mode(self.device):
            if isinstance(inputs, Table):
                table = inputs.to(self.device)
                return self.layers(
                    table.corrected(visit(stops[0], table.measured)) if stops and visit else table
                )
            if inputs.is_cpu and self.device.type == "cuda":
                inputs = inputs.pin_memory()
            inputs = inputs.to(self.device, non_blocking=self.device.type == "cuda")
            if inputs.ndim == 4:
                inputs = inputs.contiguous(memory_format=torch.channels_last)
            if self._folded is None:
                self._folded = folded(self.layers, inputs) if _may_fold(self.layers) else self.layers
            if not (stops and visit):
                return self._run(self._fastest, inputs)
            self._stops = self._stops or Stops(self._folded, stops, autocasts=self._autocasts)
            return self._run(partial(self._stops.run, visit), inputs)

    @cached_property
    def _fastest(self) -> Callable[[Tensor], Tensor]:
        assert self._folded is not None
        wanted = self._speed.compile and self._has_weights
        return torch.compile(self._folded, options={"freezing": True}) if wanted else self._folded

    def _run(self, forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        if not self._has_weights:
            return forward(inputs)
        size = max(1, _CPU_PIECE // inputs[0].numel()) if inputs.is_cpu and self._splits else len(inputs)
        with mixed_precision(self.device, wanted=self._autocasts):
            if len(inputs) <= size:
                return forward(inputs).to(torch.float32, copy=True)
            return torch.cat([forward(piece).float() for piece in inputs.split(size)])

    @cached_property
    def _key(self) -> str:
        preprocessing = self.preprocessing and self.preprocessing.model_dump(mode="json")
        description = [repr(self.layers), preprocessing, self.device.type]
        return cache_key(description + self._speed.departures(), self.layers.state_dict())

    def over(self, inputs: np.ndarray | Sequence[Path], what: str, folder: Path) -> Rows:
        """The trunk's output for a data set. Every sample is read now, so a bad one shows at once."""
        prepared = Prepared(inputs, self.preprocessing)
        on_demand = Rows(len(prepared), lambda rows: self(prepared.take(rows)))
        shape = tuple(on_demand.take(np.zeros(1, int)).shape[1:])
        fits = len(prepared) * int(np.prod(shape)) <= _HELD_NUMBERS
        if not self._has_weights:
            if fits:
                return held(torch.cat([batch for _, batch in on_demand.chunks()]))
            try_images(inputs, what)
            return on_demand
        store = OutputStore(folder / self._key, shape)
        mapped, places, computed = store.fill(digests(inputs), on_demand.take, f"Embedding the {what}")
        self.embedded += computed
        stored = Rows(len(places), lambda rows: torch.from_numpy(mapped[places[rows]]).to(self.device))
        return held(stored.take(np.arange(len(places)))) if fits else stored
