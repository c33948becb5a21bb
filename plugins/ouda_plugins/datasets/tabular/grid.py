"""A table's cells, whichever file they came from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BETWEEN = "\0"
"""Joins the cells of a row, since no text that is read holds it."""
_SWAP_MARKS = str.maketrans(",.", ".,")


@dataclass(kw_only=True)
class Grid(ABC):
    path: Path
    header: list[str]
    named: bool = True
    """False if the file has no header. Then the columns are called 1, 2, 3, …"""
    label: str | None = None
    """The column of classes, where the format has a rule for it."""
    notes: list[str] = field(default_factory=list)
    empty: Sequence[int] = ()
    """For each empty row below the header, how many filled rows come before it."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def where(self, row: int) -> str:
        """The file and the line, for messages."""

    @abstractmethod
    def cells(self, row: int) -> list[str]: ...

    @abstractmethod
    def column(self, place: int) -> list[str]: ...

    @abstractmethod
    def numbers(self, rows: slice, places: Sequence[int], *, decimal_comma: bool) -> np.ndarray:
        """The fast way, for plain numbers. Anything else may raise `ValueError`."""


@dataclass(kw_only=True)
class TextGrid(Grid):
    """One string for each row takes a fraction of the memory of one for each cell."""

    rows: Sequence[str]
    lines: Sequence[int]
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def cells(self, row: int) -> list[str]:
        return [cell.strip() for cell in self.rows[row].split(BETWEEN)]

    def column(self, place: int) -> list[str]:
        if 2 * place < len(self.header):
            return [row.split(BETWEEN, place + 1)[place].strip() for row in self.rows]
        back = len(self.header) - place
        return [row.rsplit(BETWEEN, back)[-back].strip() for row in self.rows]

    def numbers(self, rows: slice, places: Sequence[int], *, decimal_comma: bool) -> np.ndarray:
        # Not polars, which hangs in every process forked from one that has used it.
        texts = [row.translate(_SWAP_MARKS) for row in self.rows[rows]] if decimal_comma else self.rows[rows]
        return np.loadtxt(texts, delimiter=BETWEEN, usecols=places, comments=None, ndmin=2)
