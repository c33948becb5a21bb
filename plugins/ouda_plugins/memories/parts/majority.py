"""Whether a class that the answers favour really fills the stream, or a drift only pushes them its way."""

import torch
from torch import Tensor

from ouda_core import Stateful, decayed

# The favoured class's share of the answers, above that of the source: from chance's to beyond doubt.
_FAVOURED = (0.08, 0.16)
# Two clusters with the shares p and 1 − p are skewed as 1 − 2p is. Strong drifts leave this much of that,
# and a skew that is lower by the second shows a majority.
_SKEW_LEFT, _FALL = 0.7, 0.4


class Majority(Stateful):
    """Along a class's direction its samples form a long upper tail, unless they are most of the stream.

    No shift changes that skew, so it tells what the answers cannot.
    """

    def __init__(self) -> None:
        self.origin: Tensor | None = None
        self.sums: Tensor | None = None
        """Of the powers 0 to 3, for each class."""

    def update(self, along: Tensor, horizon: int) -> None:
        """`along` has each sample's place along each class's direction."""
        # Measured from the first samples' mean, so that a large shift does not swamp the spread.
        self.origin = along.mean(0) if self.origin is None else self.origin
        sums = torch.stack([(along - self.origin).pow(power).sum(0) for power in range(4)])
        self.sums = sums if self.sums is None else decayed(self.sums, len(along), horizon) + sums

    def belief(self, votes: Tensor, shares: Tensor) -> float:
        """From 0 to 1, that the class which the votes favour most is the majority."""
        if self.sums is None:
            return 0.0
        excess, favoured = (votes / votes.sum() - shares).max(0)
        first, second, third = (self.sums[1:, favoured] / self.sums[0, favoured]).tolist()
        if (variance := second - first**2) <= 0:
            return 0.0
        skew = (third - 3 * first * variance - first**3) / variance**1.5
        shortfall = (_SKEW_LEFT * (1 - 2 * float(shares[favoured])) - skew) / _FALL
        lead = (float(excess) - _FAVOURED[0]) / (_FAVOURED[1] - _FAVOURED[0])
        return min(max(shortfall, 0.0), 1.0) * min(max(lead, 0.0), 1.0)
