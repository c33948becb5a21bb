"""Which columns of a table are the label, the id, the key and the features."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from ouda_core import UserError
from ouda_plugins.datasets.reading.names import ID_COLUMNS, LABEL_COLUMNS, is_number, listing
from ouda_plugins.datasets.tabular.grid import Grid

_ALSO_MEASURED = ("index", "path", "sample")
_IF_MEASURED = "A feature of such a name goes under `keep`."


def label_place(grid: Grid, given: str | None, taken: Collection[str | None]) -> int | None:
    """`taken` are the columns that the options give another role."""
    header = grid.header
    if given is not None:
        if given in header:
            return header.index(given)
        if given == "-1":
            return len(header) - 1
        spelling = {name.casefold(): name for name in header}
        if given.casefold() in spelling:
            return header.index(spelling[given.casefold()])
        if near := get_close_matches(given.casefold(), spelling, n=1, cutoff=0.85):
            raise UserError(f"{grid.path} has no label column `{given}`; did you mean `{spelling[near[0]]}`?")
        counted = "" if grid.named else f" Its columns are called 1 to {len(header)}."
        grid.notes.append(f"There is no column `{given}`, so the table is unlabelled.{counted}")
        return None
    obvious = [name for name in header if name not in taken and name.casefold() in LABEL_COLUMNS]
    if "x" in map(str.casefold, header):  # Beside x, y is a coordinate.
        obvious = [name for name in obvious if name.casefold() != "y"]
    if grid.label is not None and grid.label not in taken and len(obvious) != 1:
        obvious = [grid.label]
    if len(set(obvious)) > 1:
        raise UserError(
            f"{grid.path}: any of {listing(obvious)} could hold the class. Choose with `{{name: table, "
            "path: …, label: COLUMN}`, and list under `ignore` those that are no features."
        )
    return header.index(obvious[0]) if obvious else None


def id_and_feature_places(
    grid: Grid, label: int | None, given: str | None, ignore: Collection[str], keep: Collection[str]
) -> tuple[int | None, list[int]]:
    path, header = grid.path, grid.header
    for name in (given, *ignore, *keep):
        if name is not None and name not in header:
            raise UserError(f"{path} has no column `{name}`; it has {listing(header)}.")
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UserError(f"{path} has more than one column named {listing(repeated)}. Name each once.")
    free = [place for place, name in enumerate(header) if place != label and name not in ignore]
    ids = [place for place in free if header[place].casefold() in ID_COLUMNS and header[place] not in keep]
    for place in [place for place in ids if header[place].casefold() in _ALSO_MEASURED]:
        if header[place] != given and _is_measured(grid.column(place)):
            grid.notes.append(
                f"`{header[place]}` holds fractions, so it is a feature. If not, give it as `id`."
            )
            ids.remove(place)
    ids.sort(key=lambda place: ID_COLUMNS.index(header[place].casefold()))
    if given is not None:
        ids = [header.index(given), *(place for place in ids if not header[place])]
    if unused := [header[place] for place in ids[1:] if header[place]]:
        grid.notes.append(f"Left out {listing(unused)}, which seem to name the samples. {_IF_MEASURED}")
    if given is None and ids and _recur(grid.column(ids[0])):
        grid.notes.append(f"Took `{header[ids[0]]}` for the ids, although they recur. {_IF_MEASURED}")
    _refuse_nameless_values(grid)
    features = [place for place in free if place not in ids]
    if not features:
        raise UserError(f"{path} has no column of features, only {listing(header)}.")
    return (ids[0] if ids else None), features


def keys_in(grid: Grid, name: str) -> list[str]:
    if name not in grid.header:
        raise UserError(f"{grid.path} has no column `{name}` for the keys; it has {listing(grid.header)}.")
    keys = [sys.intern(each) for each in grid.column(grid.header.index(name))]  # Each is then held once.
    if "" in keys:
        raise UserError(f"{grid.where(keys.index(''))}: `{name}` is empty, and each row needs a key.")
    return keys


def _is_measured(cells: list[str]) -> bool:
    """Fractions that go up and down name no samples."""
    if not all(map(is_number, cells)):
        return False
    values = [float(cell.replace(",", ".").replace("−", "-")) for cell in cells]
    return any(value % 1 for value in values) and sorted(values) not in (values, values[::-1])


def _recur(cells: list[str]) -> bool:
    return 2 * len(set(cells)) < len(cells) and all(map(is_number, cells))


def roles_as_before(grid: Grid, source: Mapping[str, Any], taken: Collection[str | None]) -> dict[str, Any]:
    """The source's roles of columns, as far as the grid has those columns and they are free."""
    if "width" in source:  # Its columns had only numbers, which hold if at most a last label is missing.
        lacks_label = source.get("label") == str(source["width"]) == str(len(grid.header) + 1)
        if grid.named or not (len(grid.header) == source["width"] or lacks_label):
            return {}
    elif not grid.named:
        return {}
    spelling = {name.casefold(): name for name in grid.header} | {name: name for name in grid.header}

    def found(name: str | None) -> str | None:
        here = name and spelling.get(name, spelling.get(name.casefold()))
        return None if here in taken else here

    lists = {key: list(filter(None, map(found, source.get(key, ())))) for key in ("ignore", "keep")}
    return {"label": found(source.get("label")), "id": found(source.get("id")), **lists}


def _refuse_nameless_values(grid: Grid) -> None:
    """A spreadsheet pads rows with empty cells under no name; pandas puts its index first."""
    if nameless := [place for place, name in enumerate(grid.header) if not name and place > 0]:
        for row in range(len(grid)):
            cells = grid.cells(row)
            for place in nameless:
                if cells[place]:
                    raise UserError(
                        f"{grid.where(row)}: column {place + 1} has no name. Name it in the header."
                    )
