"""The signs by which a row shows a fault of measuring, and how far parts of the source show them too.

The first is the row's strangeness. Then each column has one of each of `KINDS`.
"""

from dataclasses import dataclass

import numpy as np

from ouda_core.drift.table.groups import FEWEST_ROWS, Groups

# Against what the row's other values lead one to expect: high, low and noisy. Against the column alone:
# in either tail, and missing. Each may be this much beyond the most that a part of the source shows.
KINDS = {"high": 0.3, "low": 0.3, "noisy": 0.3, "top": 0.1, "bottom": 0.1, "missing": 0.2}
TAILS = slice(3, 5)
"""Among the kinds."""
_ROW_TOLERANCE = 0.25
# Standard errors, on top of each sign's limit.
_CHANCE = 3.0
# In a stream's first rows, one value in a tail is many standard errors. So a sign's sum must also pass
# this, which neither four such values nor one wild one do.
_LEAST_SUM = 4.5
# In deviations. A wild value then counts as a few odd ones.
_CLIP = 4.0
# As a normal score. Even the top twentieth of a column has few values beyond it.
_TAIL = 2.5
_FOLDS = 4
# The parts: each class, and this share at either end of some columns and of the main directions.
_PART, _MOST_CUTS, _DIRECTIONS, _ROWS_FOR_DIRECTIONS = 0.25, 32, 3, 200
# A group's usual distance leans on that of all rows as if on so many of its own.
_PRIOR_ROWS = 10
# A model hardly answers a tiny class below this share, so that class need not blunt the signs.
_RAREST = 0.004
# A smaller part's own deviation is too uncertain to count.
_STEADY_ROWS = 20


@dataclass(frozen=True)
class Signs:
    groups: Groups
    usual: np.ndarray
    """For each group, the mean and the deviation of the log distance of held-out rows."""
    centres: np.ndarray
    limits: np.ndarray
    deviations: np.ndarray

    @classmethod
    def rehearse(cls, scores: np.ndarray, labels: np.ndarray, members: np.ndarray) -> "Signs":
        """Each row is judged by groups that were fitted without it. The rows come in a random order."""
        count = members.max() + 1
        distances, nearest, residuals = np.zeros(len(scores)), np.zeros_like(members), np.zeros_like(scores)
        folds = members.argsort(kind="stable").argsort() % _FOLDS
        for held in folds == np.arange(_FOLDS)[:, None]:
            groups = Groups.of(scores[~held], members[~held], count)
            distances[held], nearest[held] = groups.nearest(scores[held])
            residuals[held] = groups.residuals(scores[held], nearest[held])
        sizes = np.bincount(nearest, minlength=count) + _PRIOR_ROWS
        means = (np.bincount(nearest, distances, count) + _PRIOR_ROWS * distances.mean()) / sizes
        spread = max((distances - means[nearest]).std(), 1e-3)
        signs = _signs((distances - means[nearest]) / spread, residuals, scores)
        most, deviations = _most_in_a_part(signs, scores, labels)
        # A gap shows no sign but its own, so a column full of them shows the others more weakly.
        known = (~np.isnan(scores)).mean(0)
        tolerances = [each * known ** (kind != "missing") for kind, each in KINDS.items()]
        limits = most + np.hstack([_ROW_TOLERANCE, *tolerances])
        usual = np.c_[means, np.full(count, spread)]
        return cls(Groups.of(scores, members, count), usual, signs.mean(0), limits, deviations)

    def of(self, scores: np.ndarray) -> np.ndarray:
        strangeness, nearest = self.strangeness(scores)
        return _signs(strangeness, self.groups.residuals(scores, nearest), scores)

    def strangeness(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each row, in deviations of what held-out rows show; and its group."""
        distances, nearest = self.groups.nearest(scores)
        return (distances - self.usual[nearest, 0]) / self.usual[nearest, 1], nearest

    def excess(self, means: np.ndarray, rows: float) -> np.ndarray:
        """Each sign's mean in so many `rows`, over its limit and what chance adds to that."""
        allowed = self.limits - self.centres + _CHANCE / rows**0.5 * self.deviations
        return np.maximum((means - self.centres) / np.maximum(allowed, _LEAST_SUM / rows), 0)


def _signs(strangeness: np.ndarray, residuals: np.ndarray, scores: np.ndarray) -> np.ndarray:
    gaps = np.isnan(scores)
    residuals = np.where(gaps, 0, residuals.clip(-_CLIP, _CLIP))
    each = residuals, -residuals, np.abs(residuals), scores > _TAIL, scores < -_TAIL, gaps
    return np.concatenate([strangeness.clip(-_CLIP, _CLIP)[:, None], *each], 1, dtype=np.float32)


def _most_in_a_part(
    signs: np.ndarray, scores: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each sign's largest mean in any part of the source, and its largest deviation."""
    filled = np.nan_to_num(scores)
    centred = filled - filled.mean(0)
    directions = np.linalg.svd(centred[:_ROWS_FOR_DIRECTIONS], full_matrices=False)[2][:_DIRECTIONS]
    cuts = np.c_[filled[:, :: -(-scores.shape[1] // _MOST_CUTS)], centred @ directions.T]
    classes = (
        labels == np.flatnonzero(np.bincount(labels) >= min(FEWEST_ROWS, _RAREST * len(labels)))[:, None]
    )
    parts = np.vstack([classes, *(each.T for each in _ends(cuts))], dtype=np.float32)
    sizes = parts.sum(1, keepdims=True)
    means = parts @ signs / sizes
    variances = parts @ np.square(signs) / sizes - np.square(means)
    deviations = np.sqrt(np.maximum(signs.var(0), variances[sizes[:, 0] >= _STEADY_ROWS].max(0, initial=0)))
    # A small part's mean is uncertain, and among many columns one is far off by chance.
    errors = np.sqrt(np.maximum(variances, np.square(deviations)) / sizes.clip(FEWEST_ROWS))
    errors[:, 1:] *= np.sqrt(2 * np.log1p(scores.shape[1]))
    most = (means + errors).max(0)
    for end in _ends(filled):  # Each column's own ends, however many columns there are.
        own = np.tile(end, len(KINDS))
        most[1:] = np.maximum(most[1:], (signs[:, 1:] * own).sum(0) / own.sum(0))
    return most, deviations


def _ends(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are in the lowest and in the highest part. Ties are broken at random."""
    values = values + np.random.default_rng(0).normal(0, 1e-6, (len(values), 1))
    low, high = np.quantile(values, (_PART, 1 - _PART), axis=0)
    return values <= low, values >= high
