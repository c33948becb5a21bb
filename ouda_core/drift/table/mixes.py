"""Each class's distribution in each column, and so that of any mix of the classes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from ouda_core.drift.table.scale import Scale

# Kolmogorov's statistic passes this by chance in one column of 20,000.
_GAP = 2.3
_ROUNDS = 4
# The knots that the shares are fitted on. Those in the tails say little.
_INNER = slice(4, -4, 2)
# The weight of the row that makes the shares sum to 1.
_HEAVY = 100


@dataclass(frozen=True)
class Mixes:
    levels: np.ndarray
    """For each class and column, the share of its values below each of the source's knots."""
    means: np.ndarray
    """Of the scores."""
    counts: np.ndarray

    @classmethod
    def of(cls, scale: Scale, values: np.ndarray, labels: np.ndarray) -> "Mixes":
        classes = [values[labels == each] for each in range(labels.max() + 1)]
        levels = np.array([scale.levels(np.sort(each.T)) for each in classes], np.float32)
        means = np.array([np.nan_to_num(scale.scores(each)).mean(0) for each in classes])
        return cls(levels, means, np.bincount(labels))

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    def at(self, mix: np.ndarray) -> np.ndarray:
        """The levels of a mix, or of each of several."""
        return np.tensordot(mix.astype(np.float32), self.levels, 1)

    def gaps(self, levels: np.ndarray, rows: np.ndarray, mix: np.ndarray) -> np.ndarray:
        """How far each column's `levels`, from so many `rows`, are from the mix's. Chance stays below 1."""
        error = np.sqrt(1 / np.maximum(rows, 1) + (np.square(mix) @ (1 / self.counts))[..., None])
        return np.abs(levels - self.at(mix)).max(-1) / (_GAP * error)

    def fitted(self, levels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The mix that fits most columns. Those that fit none count less with each round."""
        weights = (rows > 0).astype(float)
        for _ in range(_ROUNDS):
            mix = best_mix(*(each[..., _INNER] * weights[:, None] for each in (self.levels, levels)))
            weights = (rows > 0) / (1 + np.square(self.gaps(levels, rows, mix)))
        return mix


def best_mix(classes: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The shares with which the classes' numbers come nearest to those found."""
    offsets = (classes - found).reshape(len(classes), -1).T
    system = np.vstack([offsets, np.full(len(classes), _HEAVY)])
    mix = nnls(system, np.append(np.zeros(len(offsets)), _HEAVY), maxiter=100 * len(classes))[0]
    return mix / mix.sum()
