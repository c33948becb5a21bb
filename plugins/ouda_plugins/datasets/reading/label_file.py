"""Labels that lie in a file of their own, one for each sample and in the samples' order."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ouda_core import UserError
from ouda_plugins.datasets.reading.array_files import ARRAY_SUFFIXES, label_texts, load_labels
from ouda_plugins.datasets.reading.labels import LabelOptions
from ouda_plugins.datasets.reading.names import ID_COLUMNS, LABEL_COLUMNS, is_number, listing
from ouda_plugins.datasets.reading.text_rows import TOP_LINES, Row, rows


class LabelFileOptions(LabelOptions):
    labels: Path | None = None
    """A text, CSV or array file with one label for each sample, in the same order."""


class WrittenLabels(NamedTuple):
    texts: list[str]
    where: Callable[[int], str]
    ids: list[str] | None = None


def read_labels(path: Path, count: int) -> WrittenLabels:
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return array_labels(load_labels(path), count, f"{path}")
    written = [(line, [cell.strip() for cell in cells] or [""]) for line, cells in rows(path, blank=True)]
    written = [(line, cells) for line, cells in written if cells[0][:2] != "# "]
    table = [(line, cells) for line, cells in written if any(cells)]
    top = [cells for _, cells in table[:TOP_LINES]]
    start = next((place for place, cells in enumerate(top) if _names_labels(cells)), 0)
    # What stands above a header is a title. But a class may be called `target` too.
    if (
        start
        and sum(line > table[start][0] for line, _ in written) >= count
        and top[start] not in top[start + 1 :]
    ):
        del table[:start]
    if len(table) == 1 and len(table[0][1]) == count > 1:  # All on one line, as MATLAB writes a row.
        table = [(table[0][0], [cell]) for cell in table[0][1]]
    spaced = _with_empty_rows(written, table, count)
    has_header = _starts_with_header([cells for _, cells in table], one_too_many=len(spaced) == count + 1)
    header, table = (spaced[0][1], spaced[1:]) if has_header else ([], spaced)
    if len(table) != count:
        raise UserError(
            f"{path} has {len(table):,} labels, but there are {count:,} samples. Give each sample one line, "
            "with NA where it has no label, and name a header `label`."
        )
    width = max(len(cells) for _, cells in table)
    columns = [[cells[place] if place < len(cells) else "" for _, cells in table] for place in range(width)]
    names = [name.casefold() for name in header[:width]]
    filled = [place for place, column in enumerate(columns) if any(column)]
    ids = [place for place in filled if place < len(names) and names[place] in ID_COLUMNS]
    named = [place for place, name in enumerate(names) if name in LABEL_COLUMNS]
    free = named or [place for place in filled if place not in ids]
    if len(free) != 1:
        shown = listing(header or table[0][1])
        raise UserError(f"{path} has {width} columns ({shown}). Name the one that holds the class `label`.")
    identifiers = next((columns[place] for place in ids if names[place]), None)
    return WrittenLabels(columns[free[0]], lambda row: f"{path}, line {table[row][0]}", identifiers)


def array_labels(values: np.ndarray, count: int, what: str) -> WrittenLabels:
    return WrittenLabels(label_texts(values, count, what), lambda row: f"{what}, row {row} (counting from 0)")


def _names_labels(cells: list[str]) -> bool:
    return any(cell.casefold() in LABEL_COLUMNS for cell in cells)


def _with_empty_rows(written: list[Row], filled: list[Row], count: int) -> list[Row]:
    """Empty rows are samples without a label if that gives each sample its row, and otherwise spacing."""
    if not filled:
        return filled
    headed = _starts_with_header([cells for _, cells in filled], one_too_many=len(filled) <= count + 1)
    for has_header in (True, False) if headed else (False,):
        rest = [row for row in written if not has_header or row[0] >= filled[0][0]]
        end = count + has_header
        if not (len(filled) < end <= len(rest) and rest[end - 1][0] >= filled[-1][0]):
            continue
        # A blank last line must not make a header of the first label.
        if not has_header or _names_labels(filled[0][1]) or rest[end - 1] == filled[-1]:
            return rest[:end]
    return filled


def _starts_with_header(table: list[list[str]], *, one_too_many: bool) -> bool:
    """One line too many is a header only if it cannot be a label: else every label might be off by one."""
    last = [next(filter(None, reversed(cells))) for cells in table]
    if len(table) < 2 or last[0] in last[1:]:
        return False
    return _names_labels(table[0]) or (one_too_many and not is_number(last[0]))
