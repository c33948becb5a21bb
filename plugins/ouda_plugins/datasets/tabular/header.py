"""Rows of cells become a grid: titles are left out, and the header is told from the data."""

from array import array
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_high

from ouda_core import UserError
from ouda_plugins.datasets.reading.names import ID_COLUMNS, LABEL_COLUMNS, is_number
from ouda_plugins.datasets.reading.text_rows import TOP_LINES, Row
from ouda_plugins.datasets.tabular.grid import BETWEEN, TextGrid
from ouda_plugins.datasets.tabular.spool import Spool


def grid_of(
    path: Path, rows: Iterable[Row], named: bool | None, expected: Collection[str], unit: str = "line"
) -> TextGrid:
    """`named` says if there is a header, where that is known. `expected` are names that it may hold."""
    empty = array("q")
    remaining = _filled(rows, empty)
    top = [(line, [cell.strip() for cell in cells]) for line, cells in islice(remaining, TOP_LINES)]
    if not top:
        raise UserError(f"{path} is empty.")
    start, has_header = _find_start([cells for _, cells in top], named, expected)
    line, first = top[start]
    notes = [f"Left out what stands above the table, which starts on {unit} {line}."] if start else []
    if not has_header and named is None:
        notes.append(f"Took {unit} {line} for data. If it names the columns, give `header: true`.")
    header = first if has_header else [str(place + 1) for place in range(_extent(first))]
    repeat = header if has_header and not all(map(is_number, header)) else None
    width, lines, texts = len(header), array("q"), Spool()
    for line, cells in chain(top[start + has_header :], remaining):
        if repeat and cells[0].strip() == repeat[0] and [cell.strip() for cell in cells] == repeat:
            continue  # Tables that were joined repeat their header.
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise UserError(
                    f"{path}, {unit} {line}: the row has {len(cells)} cells, but {unit} {top[start][0]} has "
                    f"{width}. Check the row, or give the table's `separator` or `header`."
                )
            cells = (cells + [""] * width)[:width]
        lines.append(line)
        texts.append(BETWEEN.join(cells))
    if len(texts) > 2 and _is_total(texts[-1]) and sum(map(_is_total, texts)) == 1:
        notes.append(f"Left out {unit} {lines.pop()}, which is called a total.")
        texts.pop()
    above = top[start + has_header - 1][0] if start or has_header else 0
    return TextGrid(
        path=path,
        header=header,
        named=has_header,
        notes=notes,
        empty=array("q", (bisect(lines, line) for line in empty if line > above)),
        rows=texts,
        lines=lines,
        unit=unit,
    )


def _filled(rows: Iterable[Row], empty: "array[int]") -> Iterator[Row]:
    """Without comments. The lines of empty rows go to `empty`."""
    for line, cells in rows:
        if not cells:
            empty.append(line)
        elif not cells[0].startswith("# ") or any(cells[1:]):
            yield line, cells


def _find_start(top: list[list[str]], named: bool | None, expected: Collection[str]) -> tuple[int, bool]:
    """The place of the header or else of the first row, and whether it is a header."""
    width = median_high(map(_extent, top[len(top) // 2 :]))
    known = {*LABEL_COLUMNS, *ID_COLUMNS, *map(str.casefold, expected)} - {""}
    data = next((row for row in range(len(top)) if _is_data(top[row:], width, known)), None)
    if named is False:
        return next(row for row, cells in enumerate(top) if _extent(cells) >= width), False
    # A title fills one cell, or a few if it holds a comma.
    least = min(width, max(2, width // 2 + 1))
    above = [row for row, cells in enumerate(top[:data]) if _extent(cells) >= least]
    if not above:
        return data or 0, bool(named)

    def likeness(row: int) -> tuple[bool, bool, bool]:
        cells = top[row]
        return (
            _extent(cells) >= width,
            any(cell.casefold() in known for cell in cells),
            _extent(cells) == width,
        )

    return max(above, key=likeness), True


def _is_total(row: str) -> bool:
    return row.lstrip(BETWEEN).partition(BETWEEN)[0].strip(" :").casefold() in (
        "total",
        "totals",
        "grand total",
    )


def _extent(cells: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def _places_of_values(cells: list[str]) -> set[int]:
    return {place for place, cell in enumerate(cells) if is_number(cell) or cell.lower() in ("true", "false")}


def _is_data(rows: list[list[str]], width: int, known: set[str]) -> bool:
    """Whether the first of these rows is a sample. Columns may be named by numbers, such as wavelengths."""
    cells, *below = rows
    numbers = _places_of_values(cells)
    if _extent(cells) < width or not numbers:
        return False
    if not cells[0] and all(row[0].isdigit() or not is_number(row[0]) for row in below):
        return False  # pandas gives its index no name.
    for place, cell in enumerate(cells):
        # A class may be called `y` or `target` too, but then it recurs.
        others = (row[place : place + 1] for row in below if row != cells)
        if cell.casefold() in known and not is_number(cell) and [cell] not in others:
            return False
    if any(cells[:width] == [str(start + place) for place in range(width)] for start in (0, 1)):
        return False  # What pandas calls columns that have no names.
    as_below = bool(below) and numbers == _places_of_values(below[0])
    return as_below or 2 * len(numbers) >= width
