"""Each part's own random numbers, so that adding or removing one does not change what the others draw."""

import zlib
from collections import Counter
from contextlib import AbstractContextManager

import torch

from ouda_core.support.isolation import seeded


class Draws:
    """Seeds each call by the run's seed, the occasion, the part and its calls so far. So nothing is saved."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._seed, self._device = seed, device
        self.begin("setup")

    def begin(self, *occasion: object) -> None:
        self._occasion, self._calls = occasion, Counter[str]()

    def of(self, label: str) -> AbstractContextManager[None]:
        self._calls[label] += 1
        # The CPU's generator reads only 32 bits of a seed.
        seed = zlib.crc32(repr((self._seed, self._occasion, label, self._calls[label])).encode())
        return seeded(seed, self._device)
