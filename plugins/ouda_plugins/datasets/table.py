"""A table of features: one row for each sample."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.names import class_name, listing, numbered
from ouda_plugins.datasets.reading.text_rows import (
    DELIMITED_SUFFIXES,
    ID_COLUMNS,
    LABEL_COLUMNS,
    lists_images,
)
from ouda_plugins.datasets.tabular.files import PARQUET_SUFFIXES, is_number, open_table

_NO_LABEL = ("", "nan", "n/a", "#n/a")
_TRUTH = {"true": 1.0, "false": 0.0}


class Table(Dataset):
    """Reads CSV, TSV or Parquet with named columns. Values stay raw: the backbone standardises them."""

    class Options(Dataset.Options):
        path: Path
        """The table."""
        label: str | None = None
        """The column of classes; by default one named label, labels, class, target, category or y."""
        id: str | None = None
        """The column that names the samples; by default one with a name such as id, sample or file."""
        ignore: tuple[str, ...] = ()
        """Columns that are not features, such as a date."""
        separator: str | None = Field(default=None, pattern=r'^[^"\r\n]$')
        """What parts the cells; by default the tab, semicolon, bar or comma that the file uses."""
        decimal_comma: bool = False
        """Read `1,5` as one and a half."""

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        suffix = path.suffix.lower()
        return path.is_file() and (
            suffix in PARQUET_SUFFIXES or (suffix in DELIMITED_SUFFIXES and not lists_images(path))
        )

    def read(self) -> Samples:
        path = self.options.path
        header, rows, notes = open_table(path, self.options.separator)
        label = self._label_place(header, notes)
        identifier, features = self._id_and_feature_places(header, label, notes)
        columns = [header[place] for place in features]
        # A spreadsheet pads rows with empty cells under no name; pandas puts its index first.
        nameless = [place for place, name in enumerate(header) if not name and place > 0]

        vectors, labels, names = [], [], []
        for where, cells in rows:
            for place in nameless:
                if cells[place]:
                    raise UserError(
                        f"{path}, {where}: column {place + 1} has no name. Name it in the header."
                    )
            vectors.append(self._vector([cells[place] for place in features], columns, where))
            if label is not None:
                labels.append((where, "" if cells[label] is None else class_name(cells[label])))
            if identifier is not None:
                names.append("" if cells[identifier] is None else str(cells[identifier]))
        if not vectors:
            raise UserError(f"{path} has a header but no rows.")
        positions, classes = (None, []) if label is None else self._classes(labels, header[label], notes)
        return Samples(
            inputs=np.stack(vectors),
            labels=positions,
            classes=classes,
            names=[name or str(row) for row, name in enumerate(names)] if any(names) else None,
            columns=columns,
            notes=notes,
        )

    def _label_place(self, header: list[str], notes: list[str]) -> int | None:
        path, given = self.options.path, self.options.label
        if given is not None:
            if given in header:
                return header.index(given)
            spelling = {name.casefold(): name for name in header}
            if near := get_close_matches(given.casefold(), spelling, n=1, cutoff=0.85):
                raise UserError(f"{path} has no label column `{given}`; did you mean `{spelling[near[0]]}`?")
            notes.append(f"There is no column `{given}`, so the table is unlabelled.")
            return None
        free = [name for name in header if name not in (self.options.id, *self.options.ignore)]
        obvious = [name for name in free if name.casefold() in LABEL_COLUMNS]
        if "x" in map(str.casefold, header):  # Beside x, y is a coordinate.
            obvious = [name for name in obvious if name.casefold() != "y"]
        if len(set(obvious)) > 1:
            raise UserError(
                f"{path}: any of {listing(obvious)} could hold the class. Choose with `{{name: table, "
                "path: …, label: COLUMN}`, and list under `ignore` those that are no features."
            )
        return header.index(obvious[0]) if obvious else None

    def _id_and_feature_places(
        self, header: list[str], label: int | None, notes: list[str]
    ) -> tuple[int | None, list[int]]:
        path, given = self.options.path, self.options.id
        for name in (given, *self.options.ignore):
            if name is not None and name not in header:
                raise UserError(f"{path} has no column `{name}`; it has {listing(header)}.")
        free = [
            place for place, name in enumerate(header) if place != label and name not in self.options.ignore
        ]
        ids = [place for place in free if header[place].casefold() in ID_COLUMNS]
        ids.sort(key=lambda place: ID_COLUMNS.index(header[place].casefold()))
        if given is not None:
            ids = [header.index(given), *(place for place in ids if not header[place])]
        if unused := [header[place] for place in ids[1:] if header[place]]:
            notes.append(f"Left out {listing(unused)}, which seem to name the samples.")
        features = [place for place in free if place not in ids]
        if label is None and not ids and _is_data(header):
            raise UserError(
                f"{path} starts with numbers ({listing(header, 3)}). Add a header that names the columns."
            )
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            raise UserError(f"{path} has more than one column named {listing(repeated)}. Name each once.")
        if not features:
            raise UserError(f"{path} has no column of features, only {listing(header)}.")
        return (ids[0] if ids else None), features

    def _vector(self, cells: Sequence[Any], columns: list[str], where: str) -> np.ndarray:
        if not self.options.decimal_comma:
            with suppress(TypeError, ValueError):  # Most rows hold plain numbers, and this is the fast way.
                if np.isfinite(vector := np.array(list(map(float, cells)))).all():
                    return vector
        return np.array([self._number(cell, name, where) for cell, name in zip(cells, columns, strict=True)])

    def _number(self, cell: object, column: str, where: str) -> float:
        place = f"{self.options.path}, {where}, column `{column[:80]}`"
        text = "" if cell is None else str(cell).replace("−", "-")
        if not text:
            raise UserError(f"{place}: the cell is empty. Fill it in, or drop the row.")
        if text.casefold() in _TRUTH:
            return _TRUTH[text.casefold()]
        if self.options.decimal_comma and isinstance(cell, str):
            if "." in text:
                raise UserError(f"{place}: `{text}` has a point, but `decimal_comma` is true.")
            text = text.replace(",", ".")
        try:
            value = float(text)
        except ValueError:
            raise UserError(f"{place}: `{str(cell)[:80]}` is not a number. {_way_out(text)}") from None
        if not math.isfinite(value):
            raise UserError(f"{place}: `{cell}` is not finite. Fill it in, or drop the row.")
        return value

    def _classes(
        self, labels: list[tuple[str, str]], column: str, notes: list[str]
    ) -> tuple[np.ndarray | None, list[str]]:
        if not any(name for _, name in labels):
            notes.append(f"The column `{column}` is empty, so the table is unlabelled.")
            return None, []
        for where, name in labels:
            place = f"{self.options.path}, {where}, column `{column}`"
            if name.casefold() in _NO_LABEL:
                raise UserError(f"{place}: the label is missing. Label every row, or none.")
            if self.options.label is None and is_number(name) and not name.lstrip("+-").isdigit():
                raise UserError(
                    f"{place}: `{name}` looks like a measurement, not a class. "
                    "Name the column of classes with `{name: table, path: …, label: COLUMN}`."
                )
        return numbered([name for _, name in labels])


def _is_data(header: list[str]) -> bool:
    counted = [[str(start + place) for place in range(len(header))] for start in (0, 1)]
    return 2 * sum(map(is_number, header)) >= len(header) and header not in counted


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
