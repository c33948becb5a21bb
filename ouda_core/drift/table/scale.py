"""Each column's quantiles in the source, which put all columns on one scale of normal scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

LEVELS = np.r_[0, ndtr(np.linspace(-2.8, 2.8, 29)), 1]
"""Evenly spaced as normal scores, so that the tails, where rare classes live, have knots of their own."""
WILDEST = 6.0
"""No score is larger, so that one wild value counts as a few odd ones."""
_COMMON = 0.05


def interpolated(values: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """`np.interp` for all columns in one call. `inputs` and `outputs` have a row of knots for each column."""
    low, high = inputs[:, 0], inputs[:, -1]
    unit, apart = np.where(high > low, high - low, 1), 2.0 * np.arange(len(inputs))
    knots = (inputs - low[:, None]) / unit[:, None] + apart[:, None]
    asked = (values.clip(low, high) - low) / unit + apart
    return np.interp(asked.T.ravel(), knots.ravel(), outputs.ravel()).reshape(values.shape[::-1]).T


def quantiles(rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A row for each column, of values that it holds. Gaps are left out."""
    last = np.maximum((~np.isnan(rows)).sum(0) - 1, 0)
    return np.take_along_axis(np.sort(rows, 0), np.rint(levels[:, None] * last).astype(int), 0).T


def ranks(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares below, and up to, each value. Both have a row for each column, and gaps are sorted last."""
    pairs, known = list(zip(ordered, values, strict=True)), (~np.isnan(ordered)).sum(1, keepdims=True).clip(1)
    below = np.array([column.searchsorted(own) for column, own in pairs])
    return below / known, np.array([column.searchsorted(own, "right") for column, own in pairs]) / known


@dataclass(frozen=True)
class Scale:
    knots: np.ndarray
    """Each column's values at `LEVELS`. A value that many rows share is repeated."""

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Outside the source's range they go on in a line."""
        beyond = rows - rows.clip(self.knots[:, 0], self.knots[:, -1])
        return (interpolated(rows, self.knots, self._scores) + beyond / self.unit).clip(-WILDEST, WILDEST)

    def levels(self, ordered: np.ndarray) -> np.ndarray:
        """The share of each column's values below each knot. Ties are spread over a repeated knot."""
        (low, high), (below, up_to) = self.spans, ranks(ordered, self.knots)
        within = np.where(high > low, (LEVELS - low) / np.maximum(high - low, 1e-9), 0.5)
        return np.where(np.isnan(ordered[:, :1]), LEVELS, below + within * (up_to - below))

    @cached_property
    def atoms(self) -> np.ndarray:
        """For each column, the values that are too common to be readings, such as zero. The rest is NaN."""
        low, high = self.spans
        found = np.sort(np.where((high - low > _COMMON) & (low == LEVELS), self.knots, np.nan))
        return found[:, ~np.isnan(found).all(0)]

    @cached_property
    def unit(self) -> np.ndarray:
        """About a deviation, whatever the tails."""
        inner = (self.knots[:, -7] - self.knots[:, 6]) / (2 * ndtri(LEVELS[-7]))
        return np.where(inner > 0, inner, np.maximum(np.ptp(self.knots, axis=1) / WILDEST, 1e-30))

    @cached_property
    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """For each knot, the lowest and the highest level at which the column has that value."""
        same = self.knots[:, :, None] == self.knots[:, None, :]
        return LEVELS[same.argmax(2)], LEVELS[::-1][same[:, :, ::-1].argmax(2)]

    @cached_property
    def _scores(self) -> np.ndarray:
        return ndtri(np.mean(self.spans, 0).clip(LEVELS[1] / 2, 1 - LEVELS[1] / 2))
