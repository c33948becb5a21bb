"""How much the recent predictions crowd into few classes.

A method that learns from its own predictions is safe only while it sees many classes: otherwise the
few that it sees grow at the others' cost.
"""

import torch
from torch import Tensor

from ouda_core import Model, Stateful, decayed

_HORIZON = 200
# On a scale from 0 (classes even and independent) to 1 (a single class): where trust starts to
# fall, and where it is gone. Ten classes with a tail of 20:1 score 0.08; two at 70:30 score 0.16.
_SHARES = (0.1, 0.2)
_RUNS = (0.2, 0.35)


class Crowding(Stateful):
    def __init__(self, model: Model) -> None:
        self.counts = torch.zeros(model.classes, device=model.device)
        self.repeats = torch.zeros((), device=model.device)
        self.previous = torch.full((1,), -1, device=model.device)

    def update(self, predictions: Tensor) -> None:
        count = len(predictions)
        repeats = (predictions == torch.cat([self.previous, predictions[:-1]])).sum()
        self.counts = decayed(self.counts, count, _HORIZON).index_add_(
            0, predictions, self.counts.new_ones(count)
        )
        self.repeats = decayed(self.repeats, count, _HORIZON) + repeats
        self.previous = predictions[-1:].clone()

    def trust_in_shares(self) -> Tensor:
        """From 1 down to 0, by the chance that two recent samples share a class."""
        total = self.counts.sum()
        return self._trust(
            (self.counts.square().sum() - total) / (total * (total - 1)).clamp_min(1), *_SHARES
        )

    def trust_in_order(self) -> Tensor:
        """From 1 down to 0, by the chance that a sample has the class of the one before it."""
        return self._trust(self.repeats / self.counts.sum().clamp_min(1), *_RUNS)

    def _trust(self, agreement: Tensor, full: float, none: float) -> Tensor:
        chance = 1 / len(self.counts)
        return ((none - (agreement - chance) / (1 - chance)) / (none - full)).clamp(0, 1)
