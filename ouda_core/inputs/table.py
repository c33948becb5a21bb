"""A batch for an estimator: the caller's own rows, and beside them the columns that may be corrected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ouda_core.inputs.frames import is_frame, replaced


@dataclass(frozen=True, eq=False)
class Table:
    rows: Any
    """As the estimator takes them. None in a trial pass."""
    places: Sequence[Any]
    """Of the measurements: names in a frame, positions in an array."""
    exact: np.ndarray
    """The measurements in float64, with their gaps."""
    measured: Tensor
    """The same as memories see them: float32, and finite."""

    @classmethod
    def of(cls, rows: Any, places: Sequence[Any], exact: np.ndarray, usual: np.ndarray) -> "Table":
        """A gap borrows from another row, which biases no mean or spread; failing that, it is `usual`."""
        with np.errstate(over="ignore"):
            filled = exact.astype(np.float32)
        gaps = ~np.isfinite(filled)
        for place in np.flatnonzero(gaps.any(0)):
            known = filled[~gaps[:, place], place]
            filled[gaps[:, place], place] = np.resize(
                known if len(known) else usual[place], gaps[:, place].sum()
            )
        return cls(rows, places, exact, torch.from_numpy(filled))

    def __len__(self) -> int:
        return len(self.exact)

    def to(self, device: torch.device) -> "Table":
        return replace(self, measured=self.measured.to(device))

    def corrected(self, values: Tensor) -> "Table":
        """Only the change is added, so that rounding moves no value across a tree's threshold."""
        change = (values - self.measured).cpu().numpy()
        changed = np.flatnonzero(change.any(0)).tolist()
        if not changed:
            return self
        exact, places = self.exact + change, [self.places[each] for each in changed]
        if is_frame(self.rows):
            rows = replaced(self.rows, dict(zip(places, exact[:, changed].T, strict=True)))
        else:
            rows = self.rows.astype(self.rows.dtype if self.rows.dtype.kind in "fO" else np.float64)
            rows[:, places] = np.where(np.isnan(exact[:, changed]), rows[:, places], exact[:, changed])
        return Table(rows, self.places, exact, values)


Inputs = Tensor | Table
"""A prepared batch."""
