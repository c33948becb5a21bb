"""Labels by the ids of their samples, as they come back from the people who check answers."""

from pathlib import Path

import numpy as np

from ouda_core import Samples, UserError
from ouda_plugins.datasets.reading.labels import numbered
from ouda_plugins.datasets.reading.names import ID_COLUMNS, PANDAS_INDEX, is_number, listing
from ouda_plugins.datasets.table import Table
from ouda_plugins.datasets.tabular.grid import Grid
from ouda_plugins.datasets.tabular.roles import label_place

_IDS = tuple(name for name in ("sample", *ID_COLUMNS) if name not in PANDAS_INDEX)


class LabelTable(Table):
    """Any table with a column of labels. Without one of ids, a label belongs to the row of its number."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return False

    def _samples(self, grid: Grid) -> Samples:
        options, header = self.options, [name.casefold() for name in grid.header]
        for name in (options.id, options.label):
            if name not in (None, "-1") and str(name).casefold() not in header:
                raise UserError(f"{options.path} has no column `{name}`; it has {listing(grid.header)}.")
        label, identifier = label_place(grid, options.label, (options.id, *options.ignore)), None
        if wanted := [name for name in ([options.id] if options.id else _IDS) if name.casefold() in header]:
            identifier = header.index(wanted[0].casefold())
        others = [place for place, name in enumerate(header) if place != label and name not in PANDAS_INDEX]
        if label is None and options.label is None and 1 <= len(others) <= 2:
            if identifier is None and options.header is None and _may_lack_header(grid):
                return LabelTable(**dict(options) | {"header": False}).read()
            if identifier is None and len(others) == 2:
                first, second = (len(set(grid.column(place))) for place in others)
                identifier = others[second > 2 * first]  # Ids come first, unless the values say otherwise.
            label = next((place for place in others if place != identifier), None)
        if label is None or label == identifier:
            raise UserError(
                f"{options.path} has the columns {listing(grid.header)}. Name the one with the classes "
                "`label`, and the one with the ids `sample`."
            )
        if identifier is None:
            identifier = _unknown_ids(grid, label)
        ids = [] if identifier is None else grid.column(identifier)
        names = self._class_names(grid, label, ids) if len(grid) else None
        if names and identifier is None:
            names = _with_empty_rows(grid, names)
        labels, classes = numbered(names) if names else (None, [])
        rows = np.arange(len(names or grid), dtype=np.float32)[:, None]
        return Samples(inputs=rows, labels=labels, classes=classes, names=ids or None, notes=grid.notes)


def _may_lack_header(grid: Grid) -> bool:
    """Its first row has only words, but none that a header would, and none above a column of numbers."""
    columns = (list(filter(None, grid.column(place))) for place in range(len(grid.header)))
    if not grid.named or any(cells and all(map(is_number, cells)) for cells in columns):
        return False
    if len(grid.header) == 1 and len(grid) and grid.header[0] not in grid.column(0):
        raise UserError(
            f"{grid.path} starts with `{grid.header[0]}`, which may be a header or the first sample's class. "
            "Start the file with the line `label`."
        )
    return True


def _unknown_ids(grid: Grid, label: int) -> int | None:
    """The only other column, unless it holds remarks; or else pandas' index."""
    index = [place for place, name in enumerate(grid.header[:1]) if name.casefold() in PANDAS_INDEX]
    others = [place for place in range(len(grid.header)) if place not in (label, *index)]
    if len(others) == 1:
        pairs = zip(grid.column(others[0]), grid.column(label), strict=True)
        names = [name for name, written in pairs if written]
        if all(names) and (not grid.named or 2 * len(set(names)) > len(names)):
            return others[0]
    return index[0] if index else None


def _with_empty_rows(grid: Grid, names: list[str]) -> list[str]:
    """An empty row stands for a sample that was not checked."""
    gaps = [before for before in grid.empty if before < len(names)]
    if len(names) > 2 and [before for before in gaps if before] == list(range(1, len(names))):
        raise UserError(
            f"{grid.path}: every second row is empty, which may be spacing or samples without a label. "
            "Remove those rows, or write NA in them."
        )
    if gaps:
        grid.notes.append(f"The labels have no ids, so {len(gaps):,} empty rows count as unchecked samples.")
    return np.insert(np.array(names, object), gaps, "").tolist()
