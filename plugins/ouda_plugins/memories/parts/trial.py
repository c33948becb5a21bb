"""Some pictures are answered with and without a correction, to learn without labels whether it helps."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ouda_core import Reference, Stateful

# The first pictures are all tried, so that the verdict comes soon. Later, one in so many is.
_FIRST_TRIED, _SPARING = 24, 8
# A trial ends this many standard errors beyond its range of doubt.
SETTLED = 1.0


class Trial(Stateful):
    def __init__(self, doubt: tuple[float, float]) -> None:
        """`doubt` is the range of the evidence in which the verdict is still changing."""
        self._doubt = doubt
        self.temperature = 1.0
        self.tried, self.better, self.squares, self.credit = 0.0, 0.0, 0.0, 0.0

    def consolidate(self, source: Iterable[Reference]) -> None:
        # Most networks are so sure of everything that their entropy says little until it is tempered.
        margins = torch.cat([-batch.logits.topk(2).values.diff() for batch in source])
        self.temperature = max(float(margins.mean()) / 2, 1e-3)

    def softened(self, logits: Tensor) -> Tensor:
        return (logits / self.temperature).softmax(1)

    @property
    def evidence(self) -> float:
        """That the correction helps, in standard errors."""
        return self.better / self.squares**0.5 if self.squares > 0 else 0.0

    def due(self, arrived: int, most: int) -> int:
        """How many of the pictures that have arrived to try. After `most`, there is little at stake."""
        is_open = self._doubt[0] - SETTLED < self.evidence < self._doubt[1] + SETTLED
        if self.tried >= _FIRST_TRIED / 2 and not (is_open and self.tried < most):
            return 0
        first = min(arrived, max(0.0, _FIRST_TRIED - self.tried))
        self.credit += first + (arrived - first) / _SPARING
        count = min(int(self.credit), arrived)
        self.credit -= count
        return count

    def add(self, better: Tensor) -> None:
        """For each picture that was tried, by how much the correction helped."""
        self.tried += len(better)
        self.better += float(better.sum())
        self.squares += float(better.square().sum())

    def fade(self, kept: float) -> None:
        self.tried, self.better, self.squares = kept * self.tried, kept * self.better, kept * self.squares
