"""A batch for an estimator: the caller's own rows, and beside them the columns that may be corrected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ouda_core.inputs.frames import is_frame, is_sparse, replaced

Marks = Sequence[tuple[float, np.ndarray | bool]]
"""Each number that stands for a gap, and for each column whether it does so there."""


@np.errstate(over="ignore")
def unmarked(values: np.ndarray, marks: Marks) -> np.ndarray:
    """With NaN for the marks. They are compared in float32, in which a table may have been stored."""
    for mark, columns in marks:
        values = np.where((values.astype(np.float32) == np.float32(mark)) & columns, np.nan, values)
    return values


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
    given: np.ndarray
    """As `exact`, but where the estimator has a number that marks a gap, with that number."""

    @classmethod
    def of(
        cls, rows: Any, places: Sequence[Any], given: np.ndarray, usual: np.ndarray, marks: Marks = ()
    ) -> "Table":
        """A gap borrows from another row, which biases no mean or spread; failing that, it is `usual`."""
        exact = unmarked(given, marks)
        with np.errstate(over="ignore"):
            filled = exact.astype(np.float32)
        gaps = ~np.isfinite(filled)
        for place in np.flatnonzero(gaps.any(0)):
            known = filled[~gaps[:, place], place]
            filled[gaps[:, place], place] = np.resize(
                known if len(known) else usual[place], gaps[:, place].sum()
            )
        return cls(rows, places, exact, torch.from_numpy(filled), given)

    def __len__(self) -> int:
        return len(self.exact)

    def __getitem__(self, chosen: np.ndarray) -> "Table":
        """The rows at these positions."""
        if isinstance(rows := self.rows, list):
            rows = [rows[each] for each in chosen]
        else:
            rows = rows.tocsr()[chosen] if is_sparse(rows) else getattr(rows, "iloc", rows)[chosen]
        return Table(rows, self.places, self.exact[chosen], self.measured[chosen], self.given[chosen])

    def numel(self) -> int:
        """About how many values it holds, to size a chunk."""
        return max(self.exact.size, len(self))

    def to(self, device: torch.device) -> "Table":
        return self if self.measured.device == device else replace(self, measured=self.measured.to(device))

    def corrected(self, values: Tensor) -> "Table":
        """Values that did not change stay exact, so that rounding moves none across a tree's threshold."""
        change = (values != self.measured).cpu().numpy() & np.isfinite(self.exact)
        changed = np.flatnonzero(change.any(0)).tolist()
        if not changed:
            return self
        given, exact = (np.where(change, values.cpu().numpy(), each) for each in (self.given, self.exact))
        places = [self.places[each] for each in changed]
        if is_frame(self.rows):
            rows = replaced(self.rows, dict(zip(places, given[:, changed].T, strict=True)))
        else:
            rows = self.rows.astype(self.rows.dtype if self.rows.dtype.kind in "fO" else np.float64)
            rows[:, places] = np.where(change[:, changed], given[:, changed], rows[:, places])
        return Table(rows, self.places, exact, values, given)


Inputs = Tensor | Table
"""A prepared batch."""


def row_bytes(inputs: Inputs) -> list[bytes]:
    """What tells each sample from another, whatever else is in its batch."""
    if isinstance(inputs, Tensor):
        return [row.tobytes() for row in inputs.numpy(force=True)]
    if inputs.given.shape[1]:
        return [row.tobytes() for row in inputs.given]
    rows = inputs.rows
    if is_sparse(rows):
        return [row.indices.tobytes() + row.data.tobytes() for row in rows.tocsr()]
    return [ascii(row).encode() for row in (rows if isinstance(rows, list) else np.asarray(rows).tolist())]
