"""The mean of the latest samples."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ouda_core.toolkit.decay import decayed

HORIZON = 64
"""In samples: a change has two thirds of its effect after so many, and a mean is known to a tenth."""


@lru_cache(maxsize=16)
def _weights(samples: int, horizon: float) -> tuple[np.ndarray, float, float]:
    weights = np.exp(np.arange(1 - samples, 1) / horizon)
    return weights, float(weights.sum()), float(weights @ weights)


@dataclass(frozen=True)
class Recent:
    """Weights decay from sample to sample, so the batches' size does not matter."""

    total: np.ndarray = field(default_factory=lambda: np.zeros(1))
    weight: float = 0.0
    squared_weights: float = 0.0

    def after(self, rows: np.ndarray, horizon: float = HORIZON) -> "Recent":
        weights, total, squares = _weights(len(rows), horizon)
        kept = decayed(1.0, len(rows), horizon)
        return Recent(
            kept * self.total + weights @ rows,
            kept * self.weight + total,
            kept**2 * self.squared_weights + squares,
        )

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.weight

    @property
    def samples(self) -> float:
        """Kish's effective size."""
        return self.weight**2 / self.squared_weights

    def packed(self) -> np.ndarray:
        return np.r_[self.weight, self.squared_weights, self.total]

    @classmethod
    def unpacked(cls, numbers: np.ndarray) -> "Recent":
        return cls(numbers[2:].copy(), float(numbers[0]), float(numbers[1]))
