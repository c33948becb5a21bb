"""Measures of labelled answers. Each is kept as sums, so that a stream of any length takes the same room."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

LEAST_PROBABILITY = 1e-7
"""In a log loss, so that one answer that was sure and wrong does not outweigh all others."""
# Of an interval that misses the truth.
_RISK = 0.05
# So many of the latest samples show how far neighbours share their errors.
_IN_ORDER = 2000
_CALIBRATION_BINS = 10
# Log odds are ranked in bins that are 0.03 wide near zero, and widen out to ±45.
_RANKS = np.sinh(np.linspace(-4.5, 4.5, 255))


def dependence(series: np.ndarray) -> float:
    """How many neighbours are worth one independent sample: Geyer's initial monotone sequence."""
    if len(series) < 2 or not np.ptp(series):
        return 1.0
    power = np.abs(np.fft.rfft(series - series.mean(), 2 * len(series))) ** 2
    covariances = np.fft.irfft(power)[: len(series) // 2 * 2]
    pairs = np.minimum.accumulate(covariances.reshape(-1, 2).sum(1)).clip(0)
    return max(float(2 * pairs.sum() / covariances[0] - 1), 1.0)


@dataclass(frozen=True)
class Comparison:
    """Counts of labelled samples, by who answered them rightly."""

    both: int = 0
    only_served: int = 0
    only_source: int = 0
    neither: int = 0
    latest: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int8), compare=False)
    """In their order: 1 where only the served answer was right, and -1 where only the source model's."""

    def after(self, served: np.ndarray, source: np.ndarray) -> "Comparison":
        """`served` and `source` say whether each further sample was answered rightly, in their order."""
        neither, only_source, only_served, both = np.bincount(2 * served + source, minlength=4).tolist()
        return Comparison(
            self.both + both,
            self.only_served + only_served,
            self.only_source + only_source,
            self.neither + neither,
            np.r_[self.latest, served.astype(np.int8) - source][-_IN_ORDER:],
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
        """Bonett and Price's interval for a difference of paired proportions, in points.

        It is widened as far as neighbours share their errors.
        """
        size = self.samples + 2
        won, lost = (self.only_served + 1) / size, (self.only_source + 1) / size
        variance = dependence(self.latest) * (won + lost - (won - lost) ** 2) / size
        reach = NormalDist().inv_cdf(1 - _RISK / 2) * math.sqrt(variance)
        return 100 * max(-1, won - lost - reach), 100 * min(1, won - lost + reach)


def log_losses(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -np.log(probabilities[np.arange(len(labels)), labels].clip(LEAST_PROBABILITY))


def gaps(confidences: np.ndarray, came_true: np.ndarray) -> np.ndarray:
    """In each tenth of the range of probabilities, how many more events were expected than came true."""
    bins = (confidences * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    return np.bincount(bins, confidences - came_true, _CALIBRATION_BINS)


@dataclass(frozen=True)
class Quality:
    """How good one model's probabilities are. The `sums` of two sets of samples add up."""

    sums: np.ndarray
    """The count, the log loss, the `gaps` and, for two classes, each one's samples by their rank."""

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> "Quality":
        totals = len(labels), log_losses(probabilities, labels).sum()
        if probabilities.shape[1] != 2:
            return cls(np.r_[totals, gaps(probabilities.max(1), probabilities.argmax(1) == labels)])
        odds = np.diff(np.log(probabilities.clip(np.finfo(np.float32).tiny)))[:, 0]
        width = len(_RANKS) + 1
        ranked = np.bincount(width * labels + _RANKS.searchsorted(odds), minlength=2 * width)
        return cls(np.r_[totals, gaps(probabilities[:, 1], labels), ranked])

    @property
    def log_loss(self) -> float:
        return float(self.sums[1] / self.sums[0])

    @property
    def calibration_error(self) -> float:
        """In points: of the answer's probability or, for two classes, of the second class's."""
        return float(100 * np.abs(self.sums[2 : 2 + _CALIBRATION_BINS]).sum() / self.sums[0])

    @property
    def auc(self) -> float | None:
        """None unless there are two classes, and both have been seen."""
        first, second = self.sums[2 + _CALIBRATION_BINS :].reshape(2, -1)
        pairs = first.sum() * second.sum()
        return float(second @ (first.cumsum() - first / 2) / pairs) if pairs else None
