"""The witness that model files of format 2 hold: how far recent means and spreads are from the source's,
beyond what any mix of its classes explains. It is read, and no longer made.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import nnls

from ouda_core.drift.recent import Recent
from ouda_core.drift.samples.looks import spectrum
from ouda_core.drift.witness import Finding, Record, Witness

# In deviations. A wild value then moves a mean by no more than a few ordinary ones do.
_CLIP = 4.0
# Standard errors. With `normal` on top, chance stays below the limit in thousands of columns.
_CHANCE = 4.0
# The deviation of |z| for a normal z.
_SPREAD_UNIT = (1 - 2 / np.pi) ** 0.5
# In samples: enough that the first value of a column full of gaps raises no alarm.
_GAP_PRIOR = 8


@dataclass(frozen=True)
class Gauge(Witness):
    """What is kept of the source. Each column has two moments: its standard score z, and |z|."""

    name: ClassVar[str] = "gauge"

    centre: np.ndarray
    transform: np.ndarray
    """From centred columns to standard scores: a factor for each, or a matrix that also decorrelates them."""
    means: np.ndarray
    """Of the moments: in the whole source, and then in each class."""
    variances: np.ndarray
    counts: np.ndarray
    normal: np.ndarray
    """For each moment, the shift that passes: as much as the source shows within itself, in its own order."""

    def moments(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self.centre
        scores = centred @ self.transform if self.transform.ndim == 2 else centred * self.transform
        scores = scores.clip(-_CLIP, _CLIP)
        return np.concatenate([scores, np.abs(scores) / _SPREAD_UNIT], 1)

    @property
    def width(self) -> int:
        return len(self.centre)

    @staticmethod
    def summarise(pictures: np.ndarray) -> np.ndarray:
        return spectrum(pictures)

    def see(self, record: Record, rows: np.ndarray) -> Record:
        """A gap counts as its column's recent mean, which at first leans on the source's."""
        recent = Recent.within(record, "recent")
        moments = self.moments(rows)
        if (gaps := np.isnan(moments)).any():
            total = recent.total + np.nansum(moments, 0) + _GAP_PRIOR * self.means[0]
            moments = np.where(gaps, total / (recent.weight + (~gaps).sum(0) + _GAP_PRIOR), moments)
        return {"recent": recent.after(moments).packed()}

    def finding(self, record: Record) -> Finding:
        """A column's drift is its unexplained shift over the limit."""
        if not (recent := Recent.within(record, "recent")).weight:
            return Finding(drift=0.0, alarm=False)
        shift, mix = self._unexplained(recent.mean)
        variance = np.maximum(mix @ self.variances, 1)
        error = np.sqrt(variance * (1 / recent.samples + np.square(mix) @ (1 / self.counts)))
        columns = (shift / (self.normal + _CHANCE * error)).reshape(2, -1).max(0)
        return Finding(drift=float(columns.max()), alarm=bool(columns.max() > 1), columns=columns)

    def lines(self, names: Sequence[str] | None = None) -> list[str]:
        return [
            "The alarm sounds when a mean or a spread moves further than any mix of the classes explains."
        ]

    def column_scales(self) -> tuple[np.ndarray, np.ndarray] | None:
        return (self.centre, 1 / self.transform) if self.transform.ndim == 1 else None

    def state(self) -> dict[str, np.ndarray]:
        return asdict(self)

    @classmethod
    def of_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        return cls(**state)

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
