"""The records of many streams, taken a step further in one call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ouda_core.drift.witness import Record


class Row(Mapping[str, np.ndarray]):
    """A record as one string of bytes. To make, stack and free an array for each name takes far longer."""

    __slots__ = ("data", "layout")

    def __init__(self, layout: np.dtype, data: bytes) -> None:
        self.layout, self.data = layout, data

    def __getitem__(self, name: str) -> np.ndarray:
        fields: Any = self.layout.fields
        kind, offset = fields[name][:2]
        return np.ndarray(kind.shape, kind.base, self.data, offset)

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.names or ())

    def __len__(self) -> int:
        return len(self.layout.names or ())


def stacked(records: Sequence[Record], names: Sequence[str] | None = None) -> dict[str, np.ndarray]:
    """These arrays of records that all have them, or else all their arrays, along a new first axis."""
    names = tuple(records[0]) if names is None else names
    if (first := next((each for each in records if type(each) is Row), None)) is None:
        return {name: np.array([each[name] for each in records]) for name in names}
    layout = first.layout
    rows = [
        each.data if type(each) is Row else np.array(tuple(each[name] for name in first), layout).tobytes()
        for each in records
    ]
    table = np.frombuffer(b"".join(rows), layout)
    return {name: table[name] for name in names}


def each_after(
    after: Callable[[Record, np.ndarray], Record],
    records: Sequence[Record],
    values: np.ndarray,
    rows: Sequence[Sequence[int]],
    names: Sequence[str] | None = None,
) -> list[Record]:
    """`after(record, values[own])` for each record and its own `rows`.

    Streams with as many rows go together: `after` gets their records `stacked`, and the values as
    rows × streams × numbers.
    """
    alike: dict[tuple[int, bool], list[int]] = {}
    for stream, (record, own) in enumerate(zip(records, rows, strict=True)):
        alike.setdefault((len(own), type(record) is Row or bool(record)), []).append(stream)
    found = list(records)
    for (_, have_begun), streams in alike.items():
        before = stacked([records[each] for each in streams], names) if have_begun else {}
        stacks = after(before, values[np.array([rows[each] for each in streams]).T])
        layout = _layout(tuple((name, each.dtype, each.shape[1:]) for name, each in stacks.items()))
        table = np.zeros(len(streams), layout)
        for name, stack in stacks.items():
            table[name] = stack
        for stream, data in zip(streams, table.view(f"V{layout.itemsize}").tolist(), strict=True):
            found[stream] = Row(layout, data)
    return found


@lru_cache(maxsize=64)
def _layout(fields: tuple[tuple[str, np.dtype, tuple[int, ...]], ...]) -> np.dtype:
    return np.dtype(list(fields), align=True)
