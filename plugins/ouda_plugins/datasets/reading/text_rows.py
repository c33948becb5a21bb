"""The lines and rows of text files, with their line numbers."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import mode

from ouda_core import UserError
from ouda_plugins.datasets.reading.names import is_number

TOP_LINES = 50
"""How much of a file shows its layout."""
_SEPARATORS = "\t;|,"
_END = "\0"

Row = tuple[int, list[str]]


def lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                if "\0" in line:  # UTF-16 without a byte-order mark is also valid UTF-8.
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def top_lines(path: Path) -> list[str]:
    """The first lines that are neither blank nor comments."""
    filled = (line.strip("\n ") for line in lines(path) if line.strip() and not line.startswith("# "))
    return list(islice(filled, TOP_LINES))


def rows(path: Path, separator: str | None = None, *, blank: bool = False) -> Iterator[Row]:
    """The line number and cells of every row. Cells may end in blanks. An empty row has none, and comes
    only with `blank`."""
    separator = separator or find_separator(path)
    # The csv module closes an open quote at the end of the file. Then it has swallowed the extra line.
    reader = csv.reader(chain(lines(path), [_END]), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            text = "".join(cells)
            if text == _END:
                return
            if text.endswith(_END) or (reader.line_num > start and _holds_rows(cells, separator)):
                raise csv.Error
            if not text.strip():
                yield from [(start, [])] * blank
            elif (separator, cells[0]) != (" ", "#"):  # Blanks part a comment too.
                yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f"{path}, line {start}: a quote is left open, so the next rows would become part of one cell. "
            "Close or remove it."
        ) from None


def _holds_rows(cells: list[str], separator: str) -> bool:
    """A cell may span lines, but two lines that are each a whole row were joined by stray quotes."""
    return sum(line.count(separator) >= len(cells) - 1 for line in separator.join(cells).split("\n")) > 1


def find_separator(path: Path) -> str:
    top = [re.sub(r'"[^"]*"', "_", line) for line in top_lines(path)]
    common = [mark for mark in _SEPARATORS if 2 * sum(mark in line for line in top) > len(top)]
    spaced = 2 * sum(sum(map(is_number, line.split())) > 1 for line in top) > len(top)
    return max(common, key=lambda mark: _fit(top, mark), default=" " if spaced else ",")


def _fit(top: list[str], separator: str) -> tuple[bool, int]:
    """Numbers hold commas, and ids hold anything. The true separator parts the header as it does the
    rows, and leaves numbers whole and few other separators in the cells."""
    table = [line.split(separator) for line in top]
    width = mode(map(len, table))
    parts_header = any(
        len(cells) == width and not any(map(is_number, re.split(f"[ {_SEPARATORS}]", line)))
        for line, cells in zip(top, table, strict=True)
    )
    cells = [cell.strip() for row in table for cell in row[:TOP_LINES]]
    return parts_header, sum(is_number(cell) or -any(mark in cell for mark in _SEPARATORS) for cell in cells)
