"""Labels by the ids of their samples, as they come back from the people who check answers."""

from pathlib import Path

import numpy as np

from ouda_core import Samples, UserError
from ouda_plugins.datasets.reading.labels import numbered
from ouda_plugins.datasets.reading.names import ID_COLUMNS, listing
from ouda_plugins.datasets.table import Table
from ouda_plugins.datasets.tabular.grid import Grid
from ouda_plugins.datasets.tabular.roles import label_place

_IDS = tuple(name for name in ("sample", *ID_COLUMNS) if name)


class LabelTable(Table):
    """Any table with a column of labels. Without one of ids, a label belongs to the row of its number."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return False

    def _samples(self, grid: Grid) -> Samples:
        options, header = self.options, [name.casefold() for name in grid.header]
        if options.id is not None and options.id not in grid.header:
            raise UserError(f"{options.path} has no column `{options.id}`; it has {listing(grid.header)}.")
        label = label_place(grid, options.label, (options.id, *options.ignore))
        found = (header.index(name) for name in _IDS if name in header)
        identifier = next(found, None) if options.id is None else grid.header.index(options.id)
        if label is None and options.label is None and len(header) <= 2:
            if identifier is None and grid.named and options.header is None:
                # Its first row has only words, as a header has, but none that a header would.
                return LabelTable(**dict(options) | {"header": False}).read()
            label = len(header) - 1 - (identifier == 1)
        if label is None or label == identifier:
            raise UserError(
                f"{options.path} has the columns {listing(grid.header)}. Name the one with the classes "
                "`label`, and the one with the ids `sample`."
            )
        if identifier is None and len(header) == 2:
            identifier = 1 - label
        ids = [] if identifier is None else grid.column(identifier)
        names = self._class_names(grid, label, ids) if len(grid) else None
        labels, classes = numbered(names) if names else (None, [])
        rows = np.arange(len(grid), dtype=np.float32)[:, None]
        return Samples(inputs=rows, labels=labels, classes=classes, names=ids or None, notes=grid.notes)
