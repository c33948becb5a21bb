"""What labels say of two sets of answers to the same samples."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

RISK = 0.05
"""Of an interval that misses the truth, and of ever switching to a model that is no better."""
# The other model's supposed share of the wins: from a slight lead to a rout.
_LEADS = np.array([0.6, 0.75, 0.9])
# Half of the stake is bet within three times this many disagreements, and the rest ever more slowly.
_EARLY = 10


@dataclass(frozen=True)
class Comparison:
    """Counts of labelled samples, by who answered them rightly."""

    both: int = 0
    only_served: int = 0
    only_source: int = 0
    neither: int = 0

    def after(self, served: np.ndarray, source: np.ndarray) -> "Comparison":
        """`served` and `source` say for each further sample whether that answer was right."""
        neither, only_source, only_served, both = np.bincount(2 * served + source, minlength=4).tolist()
        return Comparison(
            self.both + both,
            self.only_served + only_served,
            self.only_source + only_source,
            self.neither + neither,
        )

    @property
    def samples(self) -> int:
        return self.both + self.only_served + self.only_source + self.neither

    @property
    def served_accuracy(self) -> float:
        return 100 * (self.both + self.only_served) / self.samples

    @property
    def source_accuracy(self) -> float:
        return 100 * (self.both + self.only_source) / self.samples

    @property
    def gain_interval(self) -> tuple[float, float]:
        """Bonett and Price's interval for a difference of paired proportions, in points."""
        size = self.samples + 2
        won, lost = (self.only_served + 1) / size, (self.only_source + 1) / size
        reach = NormalDist().inv_cdf(1 - RISK / 2) * math.sqrt((won + lost - (won - lost) ** 2) / size)
        return 100 * max(-1, won - lost - reach), 100 * min(1, won - lost + reach)


@dataclass(frozen=True)
class Challenge:
    """A sequential sign test that the model which is not being served is the better one.

    It bets on that model at each sample that just one of the two answered rightly. The bets start at
    every such sample, from one stake of 1, so a late change is still found. By Ville's inequality, the
    capital ever reaches 1 / RISK with a chance of at most RISK if the model is never the better one.
    """

    rounds: int = 0
    capital: np.ndarray = field(default_factory=lambda: np.zeros_like(_LEADS))

    def after(self, won: bool) -> "Challenge":
        stake = _unstaked(self.rounds) - _unstaked(self.rounds + 1)
        return Challenge(self.rounds + 1, (self.capital + stake) * 2 * (_LEADS if won else 1 - _LEADS))

    @property
    def succeeds(self) -> bool:
        return float(self.capital.mean()) + _unstaked(self.rounds) >= 1 / RISK


def _unstaked(rounds: int) -> float:
    return (1 + rounds / _EARLY) ** -0.5
