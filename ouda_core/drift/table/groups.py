"""The source as overlapping groups of rows, each of one class. A row is judged within its likeliest group."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

# Enough groups to follow a curved class, each with enough rows for a covariance.
_GROUPS, _ROWS_OF_A_GROUP = 24, 60
# Wide tables get fewer groups, so that their axes hold about this many numbers.
_MOST_NUMBERS = 2**17
_RANK = 32
# In squared scores. It keeps a column that others determine exactly from making every row strange.
_FLOOR = 0.02
# A group's covariance leans on the pooled one as if on so many rows, and one more for each axis.
_PRIOR_ROWS = 10
FEWEST_ROWS = 5
"""The summary of a smaller group would give its rows away."""


def grouped(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's group. A class is cut by k-means, into more groups the more rows it has."""
    width = scores.shape[1]
    allowed = np.clip(_MOST_NUMBERS // (width * min(width, _RANK)), 1, _GROUPS)
    counts = np.bincount(labels)
    if np.count_nonzero(counts) > 4 * allowed:
        labels, counts = np.zeros_like(labels), counts.sum(keepdims=True)
    shares = np.sqrt(counts) / np.sqrt(counts).sum()
    groups = np.zeros(len(scores), int)
    for label in np.flatnonzero(counts):
        own, first = labels == label, groups.max() + 1
        groups[own] = first
        if (wanted := int(min(allowed * shares[label], counts[label] / _ROWS_OF_A_GROUP))) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                groups[own] += KMeans(wanted, n_init=1, max_iter=20, random_state=0).fit_predict(scores[own])
            sizes = np.bincount(groups[own])
            groups[own] = np.where(sizes[groups[own]] < FEWEST_ROWS, sizes.argmax(), groups[own])
    return np.unique(groups, return_inverse=True)[1]


@dataclass(frozen=True)
class Groups:
    """A group's precision is (I - V'V) / noise, with V its `axes`: exact if narrow, and quick if wide."""

    means: np.ndarray
    axes: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, groups: np.ndarray, count: int) -> "Groups":
        members = groups == np.arange(count)[:, None]
        known = ~np.isnan(scores)
        means = (members @ np.nan_to_num(scores)) / np.maximum(members @ known.astype(float), 1)
        centred = np.nan_to_num(scores - means[groups]).astype(np.float32)
        pooled, rest = _factors(centred / np.float32(np.sqrt(max(len(scores) - count, 1))))
        axes, noise = [], []
        for own in members:
            prior = _PRIOR_ROWS + min(scores.shape[1], _RANK)
            total = float(own.sum() + prior)
            factors, left = _factors(np.vstack([centred[own] / total**0.5, pooled * (prior / total) ** 0.5]))
            noise.append(left + rest * prior / total + _FLOOR)
            axes.append(factors / np.sqrt(np.square(factors).sum(1, keepdims=True) + noise[-1]))
        return cls(means.astype(np.float32), np.stack(axes, dtype=np.float32), np.array(noise, np.float32))

    def nearest(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log distance from its likeliest group, and that group. No group's share enters."""
        offsets = self._offsets(scores)
        along = offsets @ self.axes.transpose(0, 2, 1)
        squared = np.einsum("gnd,gnd->gn", offsets, offsets) - np.einsum("gnr,gnr->gn", along, along)
        distances = squared.clip(0) / self.noise[:, None]
        groups = (distances + self._log_volumes[:, None]).argmin(0)
        known = np.maximum((~np.isnan(scores)).sum(1) / scores.shape[1], 1e-3)
        return np.log1p(distances[groups, np.arange(len(scores))] / known), groups

    def residuals(self, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """How far each value is from what its row's other values lead one to expect, in deviations."""
        found = np.empty(scores.shape, np.float32)
        for group in set(groups.tolist()):
            own, one = groups == group, slice(group, group + 1)
            found[own] = self._pull(self._offsets(scores[own], one), one)[0]
        return found / self._deviations[groups]

    def _offsets(self, scores: np.ndarray, groups: slice = slice(None)) -> np.ndarray:
        """From each group to each row. A gap takes about the value that suits the group best."""
        offsets = scores.astype(np.float32) - self.means[groups, None]
        if len(gappy := np.isnan(scores).any(1).nonzero()[0]):
            gaps, filled = np.isnan(scores[gappy]), np.nan_to_num(offsets[:, gappy])
            for _ in range(min(gaps.sum(1).max(), 4)):  # Steepest descent, which is exact for one gap.
                slope = self._pull(filled, groups) * gaps
                curve = (slope * self._pull(slope, groups)).sum(2, keepdims=True)
                filled -= slope * np.square(slope).sum(2, keepdims=True) / np.maximum(curve, 1e-12)
            offsets[:, gappy] = filled
        return offsets

    def _pull(self, offsets: np.ndarray, groups: slice) -> np.ndarray:
        return offsets - offsets @ self.axes[groups].transpose(0, 2, 1) @ self.axes[groups]

    @cached_property
    def _deviations(self) -> np.ndarray:
        return np.sqrt(self.noise[:, None] * (1 - np.square(self.axes).sum(1)))

    @cached_property
    def _log_volumes(self) -> np.ndarray:
        return self.means.shape[1] * np.log(self.noise) - np.log1p(-np.square(self.axes).sum(2)).sum(1)


def _factors(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The leading factors of `rows.T @ rows`, and the mean variance along the other directions."""
    width = rows.shape[1]
    rank, wide = min(width, _RANK), len(rows) < width
    variances, directions = np.linalg.eigh((rows @ rows.T if wide else rows.T @ rows).astype(float))
    variances, directions = variances[::-1].clip(1e-12), directions[:, ::-1][:, :rank].T
    if wide:
        directions = directions @ rows / np.sqrt(variances[:rank, None])
    rest = variances[rank:].sum() / max(width - rank, 1)
    factors = directions * np.sqrt((variances[:rank, None] - rest).clip(0))
    return np.pad(factors, ((0, rank - len(factors)), (0, 0))).astype(np.float32), float(rest)
