"""What has changed in a stream that the source could have given: its classes, or its population."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ouda_core.drift.samples.groups import SMALLEST_GROUP

_MOST_AXES = 32
# Times what chance gives. The few directions between the classes vary more than the many others do.
_CLASSES, _POPULATION = 8.0, 1.5


@dataclass(frozen=True)
class Mix:
    mean: np.ndarray
    axes: np.ndarray
    """The directions in which the classes' means differ."""
    variances: np.ndarray
    """Of a point, along those directions and along all others."""
    errors: np.ndarray
    """Their parts that are left in the mean of the source, and in that of a usual class."""

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray) -> "Mix":
        mean, counts = points.mean(0), np.bincount(labels)
        classes = np.flatnonzero(counts >= SMALLEST_GROUP)
        axes, centred = points[:0], points - mean
        if len(classes) > 1:
            means = np.stack([centred[labels == each].mean(0) for each in classes])
            axes = randomized_svd(means, min(len(classes) - 1, _MOST_AXES), n_iter=2, random_state=0)[2]
        along, total = (np.square(each).sum() / len(points) for each in (centred @ axes.T, centred))
        errors = 1 / np.array([len(points), np.median(counts[counts > 0])])
        return cls(mean, axes, np.array([along, max(total - along, 1e-3 * total)]), errors)

    def cause(self, mean: np.ndarray, samples: float) -> Literal["classes", "population"] | None:
        """From the mean of so many points."""
        shift = mean - self.mean
        along = np.square(self.axes @ shift).sum()
        chance = self.variances * (1 / samples + self.errors)
        if shift @ shift - along > _POPULATION * chance[1] + _CLASSES * chance[1] / len(shift):
            return "population"
        return "classes" if along > _CLASSES * chance[0] else None
