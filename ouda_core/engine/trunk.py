"""The frozen trunk, which runs once for each sample."""

import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.engine.cache import OutputStore, cache_folder, fingerprint
from ouda_core.engine.isolation import plain_mode
from ouda_core.engine.progress import tracked
from ouda_core.engine.rows import Rows, held
from ouda_core.inputs.prepare import Prepared, digests
from ouda_core.interfaces.backbone import Preprocessing

# Up to this many numbers are kept in memory; more are read from where they lie.
_HELD_NUMBERS = 64_000_000


class Trunk:
    def __init__(self, layers: nn.Module, preprocessing: Preprocessing | None, device: torch.device) -> None:
        self.layers = layers
        self.preprocessing = preprocessing
        self.device = device
        self.embedded = 0
        """How many samples `over` had to compute, and did not find in the cache."""

    def __call__(self, inputs: Tensor) -> Tensor:
        with plain_mode(self.device):
            inputs = inputs.to(self.device)
            if inputs.ndim == 4:
                inputs = inputs.contiguous(memory_format=torch.channels_last)
            return self.layers(inputs)

    @cached_property
    def _key(self) -> str:
        preprocessing = self.preprocessing and self.preprocessing.model_dump(mode="json")
        return fingerprint([repr(self.layers), preprocessing, self.device.type], self.layers.state_dict())

    def over(self, inputs: np.ndarray | Sequence[Path], what: str, *, cache: bool) -> Rows:
        """The trunk's output for a data set. Every sample is read now, so a bad one shows before training."""
        prepared = Prepared(inputs, self.preprocessing)
        on_demand = Rows(len(prepared), lambda rows: self(prepared.take(rows)))
        shape = tuple(on_demand.take(np.zeros(1, int)).shape[1:])
        fits = len(prepared) * int(np.prod(shape)) <= _HELD_NUMBERS
        if not list(self.layers.parameters()):
            if fits:
                return held(torch.cat([batch for _, batch in on_demand.chunks()]))
            if not isinstance(inputs, np.ndarray):
                for row in tracked(range(len(prepared)), f"Reading the {what}"):
                    prepared.take(np.array([row]))
            return on_demand
        # A memory map outlives its file, so the scratch folder of an uncached run can go at once.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            store = OutputStore(cache_folder() / "features" / self._key if cache else Path(scratch), shape)
            mapped, places, computed = store.fill(digests(inputs), on_demand.take, f"Embedding the {what}")
        self.embedded += computed
        stored = Rows(len(places), lambda rows: torch.from_numpy(mapped[places[rows]]).to(self.device))
        return held(stored.take(np.arange(len(places)))) if fits else stored
