"""A table of features: one row for each sample."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import Field

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.kinds import text_kind
from ouda_plugins.datasets.reading.label_file import LabelFileOptions, WrittenLabels, read_labels
from ouda_plugins.datasets.reading.labels import class_names, numbered
from ouda_plugins.datasets.reading.names import ID_COLUMNS, is_number
from ouda_plugins.datasets.reading.text_rows import TOP_LINES, rows
from ouda_plugins.datasets.tabular.arff import read_arff
from ouda_plugins.datasets.tabular.cells import CellType, column_key, feature_cells
from ouda_plugins.datasets.tabular.excel import read_sheet
from ouda_plugins.datasets.tabular.grid import Grid
from ouda_plugins.datasets.tabular.header import grid_of
from ouda_plugins.datasets.tabular.roles import id_and_feature_places, keys_in, label_place, roles_as_before
from ouda_plugins.datasets.tabular.values import feature_values

_PARQUET = (".parquet", ".pq")
_EXCEL = (".xlsx", ".xlsm", ".xls")
_LAYOUT = ("sheet", "separator", "header")
_REMEMBERED = {*_LAYOUT, "label", "id", "ignore", "keep", "decimal_comma", "unlabelled"}


class Table(Dataset):
    """Reads delimited text, Parquet, Excel or ARFF. Values stay raw: the backbone standardises them."""

    class Options(LabelFileOptions):
        path: Path
        """The table."""
        label: str | None = None
        """The column of classes; by default one named label, labels, class, target, category or y."""
        id: str | None = None
        """The column that names the samples; by default one with a name such as id, sample or file."""
        by: str | None = None
        """The column of keys, which `--by` sets. It is no feature, unless it is under `keep`."""
        ignore: tuple[str, ...] = ()
        """Columns that are not features, such as a date."""
        keep: tuple[str, ...] = ()
        """Columns that are features, although ids often have their names."""
        header: bool | None = None
        """Whether the first row names the columns; by default, unless it looks like a sample."""
        separator: str | None = Field(default=None, pattern=r'^[^"\r\n]$')
        """What parts the cells; by default the tab, semicolon, bar, comma or blanks that the file uses."""
        decimal_comma: bool = False
        """Read `1,5` as one and a half."""
        sheet: str | None = None
        """The name of a workbook's sheet; by default the first."""
        text: bool = False
        """Cells may be text or empty. It is set for an estimator, as are the next two."""
        types: dict[str, CellType] = Field(default_factory=dict)
        """With `text`, the model's columns and what each holds. Under `any`, its cells decide."""
        gaps: tuple[str, ...] = ()
        """With `text`, the words that stand for an empty cell."""

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        by_suffix = path.is_file() and path.suffix.lower() in (*_PARQUET, *_EXCEL, ".arff")
        return by_suffix or text_kind(path) == "table"

    def adopt(self, remembered: Mapping[str, Any]) -> Mapping[str, Any]:
        """Only what fits: a later file may lack the labels, or have been saved by another program."""
        own = self.options.model_dump(exclude_defaults=True)
        expected = {key: remembered[key] for key in ("label", "id", "ignore") if key in remembered}
        for layout in ({key: remembered[key] for key in _LAYOUT if key in remembered}, {}):
            with suppress(UserError):
                grid = Table(**layout | expected | own)._open(TOP_LINES)
                if len(grid.header) == 1 and "separator" in layout:
                    continue
                cells = (cell for row in range(min(len(grid), TOP_LINES)) for cell in grid.cells(row))
                has_points = any(is_number(cell) and "." in cell for cell in cells)
                taken = (self.options.label, self.options.id, *self.options.ignore)
                return (
                    layout
                    | roles_as_before(grid, remembered, taken)
                    | {
                        "decimal_comma": bool(remembered.get("decimal_comma")) and not has_points,
                        "unlabelled": remembered.get("unlabelled"),
                    }
                )
        return {}  # Reading it gives the message.

    def read(self) -> Samples:
        grid = self._open()
        told = list(grid.notes)
        try:
            return self._samples(grid)
        except UserError as error:  # The choice of the sheet or of the header may be the cause.
            raise UserError(" ".join([str(error), *told])) from None

    def _samples(self, grid: Grid) -> Samples:
        options = self.options
        if not len(grid):
            raise UserError(f"{options.path} has a header but no rows.")
        types = {column_key(name): each for name, each in options.types.items()}
        used = [name for name in grid.header if column_key(name) in types]
        label = label_place(grid, options.label, (options.id, options.by, *options.ignore, *used))
        keep = (*options.keep, *used)
        keys = None if options.by is None else keys_in(grid, options.by)
        ignore = options.ignore if options.by in (None, *keep) else (*options.ignore, str(options.by))
        identifier, features = id_and_feature_places(grid, label, options.id, ignore, keep)
        if options.text:
            inputs = feature_cells(grid, features, types, options.gaps, options.decimal_comma)
        else:
            inputs = feature_values(grid, features, decimal_comma=options.decimal_comma)
        ids = [] if identifier is None else grid.column(identifier)
        names = self._class_names(grid, label, ids)
        labels, classes = numbered(names) if names else (None, [])
        remembered = options.model_dump(mode="json", include=_REMEMBERED, exclude_defaults=True)
        if kept := [grid.header[place] for place in features if grid.header[place].casefold() in ID_COLUMNS]:
            remembered["keep"] = kept
        if "label" in remembered and label is not None:
            remembered["label"] = grid.header[label]
        if remembered and not grid.named:
            remembered["width"] = len(grid.header)
        return Samples(
            inputs=inputs,
            labels=labels,
            classes=classes,
            names=[name or str(row) for row, name in enumerate(ids)] if any(ids) else None,
            keys=keys,
            columns=[grid.header[place] for place in features] if grid.named else None,
            notes=grid.notes,
            remembered=remembered,
            as_is=options.text,
        )

    def _open(self, most_rows: int | None = None) -> Grid:
        options, path = self.options, self.options.path
        suffix = path.suffix.lower()
        if suffix in _PARQUET:
            from ouda_plugins.datasets.tabular.parquet import read_parquet  # polars is slow to import.

            return read_parquet(path)
        if suffix == ".arff":
            return read_arff(path)
        expected = [
            name for name in (options.label, options.id, options.by, *options.ignore, *options.types) if name
        ]
        if suffix not in _EXCEL:
            written = islice(rows(path, options.separator, blank=True), most_rows)
            return grid_of(path, written, options.header, expected)
        table, notes = read_sheet(path, options.sheet)
        grid = grid_of(path, table, options.header, expected, unit="row")
        grid.notes[:0] = notes
        return grid

    def _class_names(self, grid: Grid, label: int | None, ids: list[str]) -> list[str] | None:
        if self.options.labels is not None:
            written = read_labels(self.options.labels, len(grid))
            if written.ids and ids and written.ids != ids:
                row = next(row for row, name in enumerate(ids) if name != written.ids[row])
                raise UserError(
                    f"{written.where(row)} is for `{written.ids[row]}`, but {grid.where(row)} is "
                    f"`{ids[row]}`. Put both files in one order."
                )
        elif label is not None:
            column = grid.header[label]
            written = WrittenLabels(grid.column(label), lambda row: f"{grid.where(row)}, column `{column}`")
        else:
            if not grid.named and self.options.label is None:
                grid.notes.append(
                    "Read no labels: give their column's number as `label`, or a file as `labels`."
                )
            return None
        names = class_names(written.texts, self.options.unlabelled, written.where, grid.notes)
        measured = {name for name in set(names or ()) if is_number(name) and not name.lstrip("+-").isdigit()}
        if names and measured and self.options.label is None:
            row = next(row for row, name in enumerate(names) if name in measured)
            raise UserError(
                f"{written.where(row)}: `{names[row]}` looks like a measurement, not a class. "
                "Name the column of classes with `{name: table, path: …, label: COLUMN}`."
            )
        return names
