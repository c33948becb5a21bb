"""A grid's features for an estimator, which may take text, dates and gaps."""

import math
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any, Literal

import numpy as np

from ouda_core import UserError
from ouda_plugins.datasets.reading.labels import MISSING
from ouda_plugins.datasets.reading.names import is_number, listing
from ouda_plugins.datasets.tabular.grid import Grid
from ouda_plugins.datasets.tabular.values import number_in

CellType = Literal["any", "number", "boolean", "date", "text"]


def column_key(name: str) -> str:
    """LightGBM writes `_` for a blank."""
    return name.casefold().replace(" ", "_")


def feature_cells(
    grid: Grid, places: list[int], types: Mapping[str, CellType], gaps: Collection[str], decimal_comma: bool
) -> np.ndarray:
    """An array of objects, with NaN for a gap. `types` are by `column_key`."""
    values, worded = np.empty((len(grid), len(places)), object), []
    for column, place in enumerate(places):
        name, cells = grid.header[place], grid.column(place)
        distinct = dict.fromkeys(cells)
        if (kind := types.get(column_key(name), "any")) == "any":
            kind = _type_of(distinct.keys() - {"", *gaps}, is_wanted=column_key(name) in types or not types)
        missing = {"", *gaps, *(() if kind == "text" else MISSING)}
        worded += [name] * (kind == "text" and not distinct.keys().isdisjoint(gaps))
        read, meaning = _reader(kind, decimal_comma), dict[str, Any]()
        for cell in distinct:
            try:
                meaning[cell] = math.nan if cell in missing else read(cell)
            except UserError as error:
                raise UserError(f"{grid.where(cells.index(cell))}, column `{name[:80]}`: {error}") from None
        values[:, column] = np.fromiter(map(meaning.get, cells), object, len(cells))
    if len(blank := np.flatnonzero((values != values).all(axis=1))):
        grid.notes.append(f"{grid.where(blank[0])}: the row has only gaps. Such rows: {len(blank):,}.")
    if worded:
        grid.notes.append(f"Took words such as NA in {listing(worded)} for gaps; `gaps: []` keeps them.")
    return values


def _type_of(cells: set[str], *, is_wanted: bool) -> CellType:
    """A column that the model does not ask for is text, so that no cell of it can stop the job."""
    if cells and {cell.casefold() for cell in cells} <= {"true", "false"}:
        return "boolean"
    return "number" if is_wanted and all(map(is_number, cells)) else "text"


def _reader(kind: CellType, decimal_comma: bool) -> Callable[[str], Any]:
    def number(cell: str) -> float:
        # Whole numbers stay so, as a model may take them for categories.
        return int(cell) if len(cell) < 19 and cell.isdecimal() else number_in(cell, decimal_comma)

    def boolean(cell: str) -> bool:
        if cell.casefold() not in ("true", "false", "1", "0"):
            raise UserError(f"`{cell[:80]}` is neither true nor false.")
        return cell.casefold() in ("true", "1")

    def date(cell: str) -> datetime:
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            raise UserError(f"`{cell[:80]}` is no date of the form 2024-01-31 or 2024-01-31 09:30.") from None

    readers: dict[str, Callable[[str], Any]] = {"number": number, "boolean": boolean, "date": date}
    return readers.get(kind, str)
