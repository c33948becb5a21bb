"""How much the recent answers crowd into few classes.

A method that learns from its own answers is safe only while it sees the classes that it expects: otherwise
the few that it sees grow at the others' cost.
"""

import torch
from pydantic import BaseModel, PositiveInt, field_validator
from torch import Tensor

from ouda_core import Model, Stateful, decayed


def unevenness(mix: Tensor, shares: Tensor, samples: Tensor | float) -> Tensor:
    """The squared distance of a mix of classes from the source's shares, less what sampling adds.

    From even shares it is Simpson's index, rescaled: 0 for the same mix, and 1 for a single class.
    """
    sampling = (1 - mix.square().sum(-1)) / max(float(samples) - 1, 1)
    return ((mix - shares).square().sum(-1) - sampling) / (1 - shares.square().sum())


class CrowdingOptions(BaseModel, use_attribute_docstrings=True):
    crowding_horizon: PositiveInt = 200
    """Crowding is measured over this many answers, which pins a share down to a few percent."""
    uneven: tuple[float, float] = (0.1, 0.2)
    """The distance from the source's shares at which caution starts, and at which it stops all learning.
    Ten even classes that turn into a tail of 20:1, which is still safe, score 0.08."""

    @field_validator("uneven", "repeating", check_fields=False)
    @classmethod
    def _rises(cls, limits: tuple[float, float]) -> tuple[float, float]:
        if limits[0] >= limits[1]:
            raise ValueError("the first number must be less than the second")
        return limits


class Crowding(Stateful):
    def __init__(self, model: Model, options: CrowdingOptions) -> None:
        self._model, self._options = model, options
        self.counts = torch.zeros(model.classes, device=model.device)
        self.repeats = torch.zeros((), device=model.device)
        self.previous = torch.full((1,), -1, device=model.device)

    def update(self, predictions: Tensor) -> None:
        count, horizon = len(predictions), self._options.crowding_horizon
        repeats = (predictions == torch.cat([self.previous, predictions[:-1]])).sum()
        self.counts = decayed(self.counts, count, horizon).index_add_(
            0, predictions, self.counts.new_ones(count)
        )
        self.repeats = decayed(self.repeats, count, horizon) + repeats
        self.previous = predictions[-1:].clone()

    def trust_in_shares(self) -> Tensor:
        """From 1 down to 0, by how far the recent answers are from the source's shares."""
        total = self.counts.sum().clamp_min(1)
        # One answer is always of one class.
        distance = unevenness(self.counts / total, self._model.shares, total) * (total > 1)
        return _fading(distance, self._options.uneven)

    def trust_in_order(self, limits: tuple[float, float]) -> Tensor:
        """From 1 down to 0, by Cohen's kappa of each answer and the one before it."""
        chance = self._model.shares.square().sum()
        return _fading((self.repeats / self.counts.sum().clamp_min(1) - chance) / (1 - chance), limits)


def _fading(value: Tensor, limits: tuple[float, float]) -> Tensor:
    full, none = limits
    return ((none - value) / (none - full)).clamp(0, 1)
