"""How far the recent input is from the source, beyond what any mix of the source's classes explains.

A sample is a row of numbers here: a table's columns, or what stands for them. docs/monitoring.md has
the method.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from ouda_core.monitoring.recent import HORIZON, Recent

FEWEST_SOURCE_SAMPLES = 20
# In deviations. A wild value then moves a mean by no more than a few ordinary ones do.
_CLIP = 4.0
# A smaller shift, in deviations, is no drift however many samples show it.
_TOLERANCE = 0.25
# Standard errors. With the tolerance on top, chance stays below the limit in thousands of columns.
_CHANCE = 4.0
# The mean of fewer samples would explain almost any change.
_FEWEST_OF_A_CLASS = 5
# The deviation of |z| for a normal z.
_SPREAD_UNIT = (1 - 2 / np.pi) ** 0.5
_LOOKS_AT_THE_SOURCE = 250
# As long a stream of the same kind would pass the source's own largest shift every second time.
_MARGIN = 1.25
# In samples: enough that the first value of a column full of gaps raises no alarm.
_GAP_PRIOR = 8
_MOST_ROTATED = 256
# The share of the source that chooses the principal directions, and the least deviation along one.
_TURNING, _QUIETEST = 1 / 3, 0.1
_MOST_SOURCE_NUMBERS = 2**23


@dataclass(frozen=True)
class Gauge:
    """What is kept of the source. Each column has two moments: its standard score z, and |z|."""

    centre: np.ndarray
    transform: np.ndarray
    """From centred columns to standard scores: a factor for each, or a matrix that also decorrelates them."""
    means: np.ndarray
    """Of the moments: in the whole source, and then in each class."""
    variances: np.ndarray
    counts: np.ndarray
    normal: np.ndarray
    """For each moment, the shift that passes: as much as the source shows within itself, in its own order."""

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, *, rotate: bool) -> "Gauge":
        centre, deviation = _location_and_scale(rows)
        transform = 1 / deviation
        if rotate and len(centre) <= min(_MOST_ROTATED, _TURNING * len(rows)):
            # Samples understate the quietest of the directions that they choose, so others measure them.
            turning = np.random.default_rng(0).random(len(rows)) < _TURNING
            scores = np.clip((rows[turning] - centre) * transform, -_CLIP, _CLIP)
            transform = transform[:, None] * np.linalg.eigh(scores.T @ scores)[1]
            rows, labels = rows[~turning], labels[~turning]
            transform /= np.hypot(_location_and_scale((rows - centre) @ transform)[1], _QUIETEST)
        empty = np.empty(0)
        moments = cls(centre, transform, empty, empty, empty, empty).moments(rows)
        classes = np.flatnonzero(np.bincount(labels) >= _FEWEST_OF_A_CLASS)
        groups = [moments, *(moments[labels == each] for each in classes)]
        means, variances = (np.stack([of(each, 0) for each in groups]) for of in (np.mean, np.var))
        gauge = cls(centre, transform, means, variances, np.array([len(each) for each in groups]), empty)

        recent, normal = Recent(), np.full(moments.shape[1], _TOLERANCE)
        for piece in np.array_split(moments, np.clip(2 * len(rows) // HORIZON, 1, _LOOKS_AT_THE_SOURCE)):
            recent = recent.after(piece)
            if recent.samples >= HORIZON:
                normal = np.maximum(normal, _MARGIN * gauge._unexplained(recent.mean)[0])
        return replace(gauge, normal=normal)

    def moments(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self.centre
        scores = centred @ self.transform if self.transform.ndim == 2 else centred * self.transform
        scores = scores.clip(-_CLIP, _CLIP)
        return np.concatenate([scores, np.abs(scores) / _SPREAD_UNIT], 1)

    def seen(self, recent: Recent, rows: np.ndarray) -> Recent:
        """A gap counts as its column's recent mean, which at first leans on the source's."""
        moments = self.moments(rows)
        if (gaps := np.isnan(moments)).any():
            total = recent.total + np.nansum(moments, 0) + _GAP_PRIOR * self.means[0]
            moments = np.where(gaps, total / (recent.weight + (~gaps).sum(0) + _GAP_PRIOR), moments)
        return recent.after(moments)

    def drift(self, recent: Recent) -> np.ndarray:
        """For each column, its unexplained shift over the limit."""
        if not recent.weight:
            return np.zeros_like(self.centre)
        shift, mix = self._unexplained(recent.mean)
        variance = np.maximum(mix @ self.variances, 1)
        error = np.sqrt(variance * (1 / recent.samples + np.square(mix) @ (1 / self.counts)))
        return (shift / (self.normal + _CHANCE * error)).reshape(2, -1).max(0)

    def _unexplained(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance in each moment from the nearest mix of the classes, and that mix."""
        orthogonal, root, heavy = self._factors
        mix = nnls(root, np.append(mean - self.means[0], heavy) @ orthogonal, maxiter=100 * len(self.means))[
            0
        ]
        mix /= mix.sum()
        return np.abs(mean - mix @ self.means), mix

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Least squares on a row of shares, with a heavy last row that makes them sum to 1."""
        offsets = self.means - self.means[0]
        heavy = 100 * offsets.shape[1] ** 0.5
        orthogonal, root = np.linalg.qr(np.vstack([offsets.T, np.full(len(offsets), heavy)]))
        return orthogonal, root, heavy


class SourceRows:
    """Collects the source in its order, thinned at random where it would grow too large."""

    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._random, self._share, self._count = np.random.default_rng(0), 1.0, 0

    def add(self, rows: np.ndarray, labels: np.ndarray, share: float | None = None) -> None:
        if not rows.size:
            return
        kept = self._random.random(len(rows)) < (share or self._share)
        self._rows.append(rows[kept])
        self._labels.append(labels[kept])
        self._count += int(kept.sum())
        if self._count > max(_MOST_SOURCE_NUMBERS // rows.shape[1], 4 * FEWEST_SOURCE_SAMPLES):
            rows, labels = np.concatenate(self._rows), np.concatenate(self._labels)
            self._rows, self._labels, self._share, self._count = [], [], self._share / 2, 0
            self.add(rows, labels, 0.5)

    def gauge(self, *, rotate: bool) -> Gauge | None:
        if self._count < FEWEST_SOURCE_SAMPLES:
            return None
        return Gauge.of(
            np.concatenate(self._rows, dtype=np.float64), np.concatenate(self._labels), rotate=rotate
        )


def _location_and_scale(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Winsorised, so that a fill value sets no scale. A column of rare events keeps its plain deviation."""
    tamed = rows.clip(*np.quantile(rows, (0.01, 0.99), axis=0))
    centre, deviation = tamed.mean(0), tamed.std(0)
    rounding = 1e-6 * np.abs(centre) + 1e-30
    return centre, np.maximum(np.where(deviation > rounding, deviation, rows.std(0)), rounding)
