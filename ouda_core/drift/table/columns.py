"""What kind each column is, and which of its values are no measurements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ouda_core.drift.table.scale import quantiles
from ouda_core.drift.witness import Record
from ouda_core.inputs.wild import is_fill

# Whole numbers with so few values are ranks, months or classes more often than they are counts.
_FEW_VALUES = 12
# Of a clock's steps, this share go one way. The others start a new day or month.
_ONE_WAY = 0.9
# The middle 90% of a clock's values span this much of its range. Those of a sorted measurement span less.
_EVEN = 0.7
# Only a counter sets so many records in a row.
_RECORDS = 12
# Rows with one value, after which a column whose values never repeat in the source is stuck.
_PATIENCE = 100
# The least count and share at which a value that the source does not have stands for a gap.
FEWEST_FILLS, _RAREST_FILL = 6, 0.05
_RAREST_MARK = 0.005
_PRIME = 65521

MEASUREMENT, CODE, CLOCK = range(3)


@dataclass(frozen=True)
class Columns:
    kinds: np.ndarray
    marks: np.ndarray
    """For each column, the value that stands for a gap in the source, such as -999, or NaN."""
    ranges: np.ndarray
    ties: np.ndarray
    """The largest share that one value has in any class."""
    patience: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray) -> "Columns":
        marks = np.array([_mark(values) for values in rows.T])
        classes = [rows[labels == each] for each in np.flatnonzero(np.bincount(labels) > _FEW_VALUES)]
        ties = np.max([_longest_runs(np.sort(each, 0)) / len(each) for each in (rows, *classes)], 0)
        patience = np.maximum(_PATIENCE / (1 - ties.clip(max=0.99)) ** 4, 2 * _longest_runs(rows))
        rows = np.where(rows == marks, np.nan, rows)
        kinds = np.array([_kind(values[~np.isnan(values)]) for values in rows.T], int)
        return cls(kinds, marks, np.nan_to_num(quantiles(rows, np.array([0, 1]))).T, ties, patience)

    @cached_property
    def measured(self) -> np.ndarray:
        return np.flatnonzero(self.kinds == MEASUREMENT)

    def followed(self, record: Record, rows: np.ndarray) -> Record:
        """For how long each column has stood still, and for how long it has only risen."""
        # A remainder tells whether a value repeats, and keeps the last row out of the record.
        prints = rows.view(np.int64) % _PRIME
        earlier = _behind(record["prints"] if "prints" in record else prints[0] - 1, prints)[:-1]
        changed = (np.isnan(rows) | (prints != earlier))[::-1]
        highs = np.fmax.accumulate(_behind(record.get("highest", self.ranges[1]), rows))
        rises = record.get("rises", 0) + (rows > highs[:-1]).sum(0)
        return {
            "prints": prints[-1].copy(),
            "still": np.where(changed.any(0), changed.argmax(0), record.get("still", 0) + len(rows)),
            "highest": highs[-1].copy(),
            "rises": np.where((rows < highs[:-1]).any(0), 0, rises),
        }

    def clocks(self, record: Record) -> np.ndarray:
        """Whether each column is one. A source that was shuffled does not show it, but the stream does."""
        return (self.kinds == CLOCK) | (record.get("rises", 0) >= _RECORDS)

    def stuck(self, record: Record) -> np.ndarray:
        """Above 1, a column is."""
        return np.where(self.clocks(record), 0, record["still"] / self.patience)[..., self.measured]

    def measurements(self, rows: np.ndarray, record: Record) -> np.ndarray:
        """The measured columns, with NaN for a gap. In a clock that only the stream has shown, all are."""
        gaps = (rows == self.marks) | self.clocks(record)
        if (outside := self.outside(rows)).any():
            gaps[outside] |= is_fill(rows[outside])
        return np.where(gaps, np.nan, rows)[..., self.measured]

    def outside(self, rows: np.ndarray) -> np.ndarray:
        return (rows < self.ranges[0]) | (rows > self.ranges[1])

    def fills(self, values: np.ndarray) -> np.ndarray:
        """For each measured column, a value outside its range that repeats as none did there, or inf."""
        if len(values) < FEWEST_FILLS:
            return np.full(values.shape[1], np.inf)
        (low, high), ties = self.ranges[:, self.measured], self.ties[self.measured].clip(max=0.99)
        share = np.minimum(3 * ties, (1 + ties) / 2).clip(_RAREST_FILL)
        needed = np.maximum(share * len(values), FEWEST_FILLS / (1 - ties))
        found, outside = np.full(len(low), np.inf), ((values < low) | (values > high)) & (values < np.inf)
        if len(places := np.flatnonzero(outside.sum(0) >= needed)):
            ordered = np.sort(np.where(outside, values, np.nan)[:, places], 0)
            runs = _runs(ordered)
            commonest = ordered[runs.argmax(0), np.arange(len(places))]
            found[places] = np.where(runs.max(0) >= needed[places], commonest, np.inf)
        return found


def _behind(first: np.ndarray, rows: np.ndarray) -> np.ndarray:
    joined = np.empty((1 + len(rows), *rows.shape[1:]), rows.dtype)
    joined[0], joined[1:] = first, rows
    return joined


def _runs(rows: np.ndarray) -> np.ndarray:
    """For each value, the length of the run that it ends."""
    numbers = np.arange(len(rows))[:, None]
    return 1 + numbers - np.maximum.accumulate(np.where(rows == np.roll(rows, 1, 0), 0, numbers))


def _longest_runs(rows: np.ndarray) -> np.ndarray:
    return _runs(rows).max(0)


def _mark(values: np.ndarray) -> float:
    """A repeated lowest or highest value that is further from the others than they are from each other."""
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(found) > _FEW_VALUES:
        for end, gap in ((0, found[1] - found[0]), (-1, found[-1] - found[-2])):
            if counts[end] > max(2, _RAREST_MARK * len(values)) and 2 * gap > found[-1] - found[0]:
                return float(found[end])
    return np.nan


def _kind(values: np.ndarray) -> int:
    found = np.unique(values)
    if len(found) <= 2 or (len(found) <= _FEW_VALUES and not (found % 1).any()):
        return CODE
    steps = np.diff(values)
    one_way = max((steps > 0).sum(), (steps < 0).sum()) / np.count_nonzero(steps)
    even = np.ptp(np.quantile(values, (0.05, 0.95))) / np.ptp(found)
    return CLOCK if one_way >= _ONE_WAY and even >= _EVEN and len(found) > _FEW_VALUES else MEASUREMENT
