"""A grid's features as numbers, or a message about the first cell that is none."""

import math
import tempfile
from contextlib import suppress

import numpy as np

from ouda_core import UserError
from ouda_plugins.datasets.reading.names import is_number
from ouda_plugins.datasets.tabular.grid import Grid

_CHUNK_ROWS = 4096
_HELD_NUMBERS = 2**19
_TRUTH = {"true": 1.0, "false": 0.0}


def feature_values(grid: Grid, places: list[int], *, decimal_comma: bool) -> np.ndarray:
    """A large table's are a memory map of a scratch file, which goes when they do."""
    chunks = (_chunk(grid, start, places, decimal_comma) for start in range(0, len(grid), _CHUNK_ROWS))
    if len(grid) * len(places) <= _HELD_NUMBERS:
        return np.concatenate(list(chunks))
    with tempfile.TemporaryFile() as scratch:
        scratch.writelines(chunk.tobytes() for chunk in chunks)
        scratch.flush()
        return np.memmap(scratch, np.float64, "r", shape=(len(grid), len(places)))


def _chunk(grid: Grid, start: int, places: list[int], decimal_comma: bool) -> np.ndarray:
    values = np.full((min(_CHUNK_ROWS, len(grid) - start), len(places)), np.nan)
    with suppress(ValueError):
        values[:] = grid.numbers(slice(start, start + _CHUNK_ROWS), places, decimal_comma=decimal_comma)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        cells = grid.cells(start + row)
        for column, place in enumerate(places):
            try:
                values[row, column] = number_in(cells[place], decimal_comma)
            except UserError as error:
                where = f"{grid.where(start + row)}, column `{grid.header[place][:80]}`"
                raise UserError(f"{where}: {error}") from None
    return values


def number_in(cell: str, decimal_comma: bool) -> float:
    text = cell.replace("−", "-")
    if not text:
        raise UserError("the cell is empty. Fill it in, or drop the row.")
    if text.casefold() in _TRUTH:
        return _TRUTH[text.casefold()]
    if decimal_comma:
        if "." in text:
            raise UserError(f"`{text}` has a point, but `decimal_comma` is true.")
        text = text.replace(",", ".")
    try:
        value = float(text)
    except ValueError:
        raise UserError(f"`{cell[:80]}` is not a number. {_way_out(text)}") from None
    if not math.isfinite(value):
        raise UserError(f"`{cell}` is not finite. Fill it in, or drop the row.")
    return value


def _way_out(text: str) -> str:
    if is_number(text):
        return (
            "If the comma marks decimals, give `{name: table, path: …, decimal_comma: true}`; "
            "if it groups thousands, remove it."
        )
    if " " in text and all(map(is_number, text.split())):
        return "Remove the blanks or, if they part the cells, give the table's `separator`."
    return (
        "Correct it or, if the column is no feature, give it as `label` or `id`, or list it under `ignore`: "
        "`{name: table, path: …, label: COLUMN}`."
    )
