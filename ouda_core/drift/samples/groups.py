"""The source as small groups of like samples, and what is left of a sample beside the nearest one."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

SMALLEST_GROUP = 5
"""The mean of fewer samples would be too near to being one of them."""
_USUAL_GROUP = 20
_MOST_GROUPS = 256
# Along the other directions the samples are taken to spread alike, which keeps a wide witness small.
_MOST_AXES = 128
# Of the mean variance: added to each, so that a direction in which the source is silent does not deafen.
_FLOOR = 0.01
# Of the usual column's deviation: added to each, for features that are dead or seldom fire.
_LEAST_UNIT = 0.3


@dataclass(frozen=True)
class Groups:
    centre: np.ndarray
    unit: np.ndarray
    axes: np.ndarray
    """Axes × columns: the directions in which the groups' members spread most."""
    stretch: np.ndarray
    """For each axis, what is added of a row's part along it, to make that spread the same everywhere."""
    means: np.ndarray
    """Groups × columns, as points."""
    kinds: np.ndarray
    """For each group, a number that it shares with the other groups of its class."""
    errors: np.ndarray
    """For each group, the squared distance that chance puts between its mean and the true one."""

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray) -> "Groups":
        centre, deviation = rows.mean(0), rows.std(0)
        varies = deviation > 1e-6 * np.abs(centre)
        unit = np.hypot(deviation, _LEAST_UNIT * np.median(deviation[varies]) if varies.any() else 1)
        scores = ((rows - centre) / unit).astype(np.float32)
        members, kinds = _split(scores, labels)
        means = np.stack([scores[each].mean(0) for each in members])
        rests = np.concatenate([scores[each] - mean for each, mean in zip(members, means, strict=True)])

        (count, width), total = rests.shape, float(np.square(rests).sum()) / len(rests)
        _, sizes, axes = randomized_svd(rests, min(_MOST_AXES, width, count // 3), n_iter=2, random_state=0)
        variances = np.square(sizes) / count
        elsewhere = max(total - float(variances.sum()), 0) / max(width - len(axes), 1)
        level = elsewhere + _FLOOR * total / width or 1.0
        stretch = np.sqrt(level / (variances + level)) - 1
        numbers, sizes = np.unique(kinds, return_inverse=True)[1], np.array([len(each) for each in members])
        groups = cls(centre, unit * level**0.5, axes, stretch, means, numbers, sizes)
        usual = np.square(groups.points(centre + rests * unit)).sum() / (count - len(members))
        return replace(groups, means=groups.points(centre + means * unit), errors=usual / sizes)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The rows in a space where a group's members spread by about 1 in every direction."""
        # Far enough out for any alarm, and near enough to be squared in 32 bits.
        scores = ((rows - self.centre) / self.unit).clip(-1e9, 1e9).astype(np.float32)
        return scores + (scores @ self.axes.T * self.stretch) @ self.axes

    def leave(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How each point lies from its nearest group: its direction, its log distance, the group's kind."""
        nearest = (self._half_squares - points @ self.means.T).argmin(1)
        rests = points - self.means[nearest]
        distances = np.sqrt(dots(rests, rests) + 1e-12)
        return rests / distances[:, None], np.log(distances), self.kinds[nearest]

    @cached_property
    def _half_squares(self) -> np.ndarray:
        # Less its error, or the larger groups would take the samples of a small one.
        return (dots(self.means, self.means) - self.errors) / 2


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    return np.einsum("...i,...i->...", first, second)


def _split(scores: np.ndarray, labels: np.ndarray) -> tuple[list[np.ndarray], list[int]]:
    """Each group's rows and kind. Classes that are too small for a group of their own are split together."""
    pooled = np.where(np.bincount(labels)[labels] >= SMALLEST_GROUP, labels, -1)
    size = max(_USUAL_GROUP, len(scores) / _MOST_GROUPS)
    members, kinds = [], []
    for label in np.unique(pooled):
        rows = np.flatnonzero(pooled == label)
        for group in _clusters(scores, rows, round(len(rows) / size)):
            members.append(group)
            kinds.append(label if label >= 0 else -len(members))
    return members, kinds


def _clusters(scores: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    if count > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = KMeans(count, init="random", n_init=1, max_iter=10, random_state=0).fit_predict(
                scores[rows]
            )
        if large := [rows[found == each] for each in np.flatnonzero(np.bincount(found) >= SMALLEST_GROUP)]:
            return large
    return [rows] if len(rows) >= SMALLEST_GROUP else []
