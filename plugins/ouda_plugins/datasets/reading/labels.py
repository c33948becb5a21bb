"""From what a file says of each sample's class to labels, some of which may be missing."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from ouda_core import Dataset
from ouda_plugins.datasets.reading.names import class_name, listing, natural

MISSING = ("NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "Null", "?", "\\N")
_DOUBTFUL = ("None", "nil", "missing", "-", "--", ".")


class LabelOptions(Dataset.Options):
    unlabelled: tuple[str, ...] | None = None
    """What stands for no label, beside an empty cell; by default NA, N/A, NaN, null, ? and their like."""


def numbered(names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Labels and classes, from the class name of each sample. An empty name gets the label -1."""
    classes = sorted(set(names) - {""}, key=natural)
    position = {name: number for number, name in enumerate(classes)} | {"": -1}
    return np.array([position[name] for name in names], dtype=np.int64), classes


def class_names(
    written: Sequence[str], unlabelled: Collection[str] | None, where: Callable[[int], str], notes: list[str]
) -> list[str] | None:
    """Each sample's class, empty where it has none; None if no sample has one. `where` places a row."""
    missing = {"", *map(class_name, MISSING if unlabelled is None else unlabelled)}
    name_of = {text: "" if class_name(text) in missing else class_name(text) for text in set(written)}
    names = [name_of[text] for text in written]
    if unlabelled is None and (doubtful := [name for name in _DOUBTFUL if name in name_of.values()]):
        notes.append(f"Took {listing(doubtful)} for a class. If it means no label, list it as `unlabelled`.")
    if count := names.count(""):
        first = names.index("")
        text = written[first].strip()
        cause = (
            f"`{text}` means no label (`unlabelled: []` makes it a class)" if text else "the label is missing"
        )
        notes.append(f"{where(first)}: {cause}. {count:,} of {len(names):,} samples have no label.")
    return None if count == len(names) else names
