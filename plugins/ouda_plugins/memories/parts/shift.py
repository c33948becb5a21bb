"""The shift that all classes share, estimated from what their prototypes leave unexplained."""

import torch
from torch import Tensor

from ouda_core import Stateful, decayed
from ouda_plugins.memories.parts.pieces import in_pieces


class Shift(Stateful):
    """A running mean that skips ahead when the latest samples, in one batch or many, prove it stale.

    The test is Dempster's: their mean's energy against that of chance. The skip is James and Stein's.
    """

    def __init__(self, like: Tensor, horizon: int, prior_samples: float, *, jump: float, latest: int) -> None:
        self._horizon, self._prior_samples = horizon, prior_samples
        self._jump, self._latest = jump, latest
        self.value = torch.zeros_like(like)
        self.samples = 0.0
        self.latest_mean = torch.zeros_like(like)
        self.latest_variance = 0.0
        self.latest_samples = 0.0

    def follow(self, residuals: Tensor) -> None:
        """Take in residuals from which the current `value` has been subtracted."""
        count, mean = len(residuals), residuals.mean(0)
        self.samples = decayed(self.samples, count, self._horizon) + count
        self.latest_samples = decayed(self.latest_samples, count, self._latest) + count
        share = count / self.latest_samples
        between = (1 - share) * (mean - self.latest_mean).square().sum()
        within = in_pieces(lambda each: (each - mean).square().sum(1), residuals).mean()
        self.latest_variance += share * (float(within + between) - self.latest_variance)
        self.latest_mean = self.latest_mean.lerp(mean, share)

        move = mean * (count / (self.samples + self._prior_samples))
        energy = float(self.latest_mean.square().sum())
        threshold = self._jump * self.latest_variance / max(self.latest_samples - 1, 1)
        if 2 * self.latest_samples >= self._latest and energy > threshold:
            jump = (1 - threshold / energy) * self.latest_mean
            move = torch.where(jump.norm() > move.norm(), jump, move)
        self.value, self.latest_mean = self.value + move, self.latest_mean - move
