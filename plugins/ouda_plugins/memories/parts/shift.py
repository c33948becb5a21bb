"""The shift that all classes share, estimated from what their prototypes leave unexplained."""

import torch
from torch import Tensor

from ouda_core import Stateful, decayed

# A sudden change shows as a mean of the latest residuals with this many times the energy of chance.
_JUMP = 4.0
_LATEST = 12
_FEWEST = 6


class Shift(Stateful):
    """A running mean that skips ahead when the latest samples, in one batch or many, prove it stale."""

    def __init__(self, like: Tensor, horizon: int, prior_samples: float) -> None:
        self._horizon, self._prior_samples = horizon, prior_samples
        self.value = torch.zeros_like(like)
        self.samples = 0.0
        self.latest_mean = torch.zeros_like(like)
        self.latest_variance = 0.0
        self.latest_samples = 0.0

    def follow(self, residuals: Tensor) -> None:
        """Take in residuals from which the current `value` has been subtracted."""
        count, mean = len(residuals), residuals.mean(0)
        self.samples = decayed(self.samples, count, self._horizon) + count
        self.latest_samples = decayed(self.latest_samples, count, _LATEST) + count
        share = count / self.latest_samples
        between = (1 - share) * (mean - self.latest_mean).square().sum()
        within = (residuals - mean).square().sum() / count
        self.latest_variance += share * (float(within + between) - self.latest_variance)
        self.latest_mean = self.latest_mean.lerp(mean, share)

        move = mean * (count / (self.samples + self._prior_samples))
        energy = float(self.latest_mean.square().sum())
        threshold = _JUMP * self.latest_variance / max(self.latest_samples - 1, 1)
        if self.latest_samples >= _FEWEST and energy > threshold:
            jump = (1 - threshold / energy) * self.latest_mean
            move = torch.where(jump.norm() > move.norm(), jump, move)
        self.value, self.latest_mean = self.value + move, self.latest_mean - move
