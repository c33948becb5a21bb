"""The mean of the latest samples."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ouda_core.toolkit.decay import decayed

HORIZON = 64
"""In samples: a change has two thirds of its effect after so many, and a mean is known to a tenth."""


@lru_cache(maxsize=16)
def _weights(samples: int, horizon: float) -> tuple[np.ndarray, float, float, float]:
    weights = np.exp(np.arange(1 - samples, 1) / horizon)
    return weights, float(weights.sum()), float(weights @ weights), decayed(1.0, samples, horizon)


class Recent(NamedTuple):
    """Weights decay from sample to sample, so the batches' size does not matter.

    It also takes the stacks of `each_after`. The weights are then a column, with a row for each stream.
    """

    total: np.ndarray = np.zeros(1)
    weight: Any = 0.0
    squared_weights: Any = 0.0

    def after(self, rows: np.ndarray, horizon: float = HORIZON) -> "Recent":
        weights, total, squares, kept = _weights(len(rows), horizon)
        return Recent(
            kept * self.total + (weights @ rows.reshape(len(rows), -1)).reshape(rows.shape[1:]),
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
        numbers = np.empty((*self.total.shape[:-1], 2 + self.total.shape[-1]))
        numbers[..., :1], numbers[..., 1:2], numbers[..., 2:] = self.weight, self.squared_weights, self.total
        return numbers

    @classmethod
    def within(cls, record: Mapping[str, np.ndarray], key: str) -> "Recent":
        return cls.unpacked(record[key]) if key in record else cls()

    @classmethod
    def unpacked(cls, numbers: np.ndarray) -> "Recent":
        if numbers.ndim > 1:
            return cls(numbers[:, 2:], numbers[:, :1], numbers[:, 1:2])
        return cls(numbers[2:], float(numbers[0]), float(numbers[1]))
