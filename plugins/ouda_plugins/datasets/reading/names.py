"""Names of files, columns and classes."""

import re
from collections.abc import Sequence

LABEL_COLUMNS = ("label", "labels", "class", "target", "category", "y")
PANDAS_INDEX = ("unnamed: 0", "__index_level_0__", "")
ID_COLUMNS = ("id", "sample_id", "sample", "name", "file", "filename", "path", "index", *PANDAS_INDEX)
_NUMBER = re.compile(r"[+−-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.I)


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `frame_2` before `frame_10`.

    Stored models and checkpoints hold hashes of samples and classes in this order. natsort has another
    for names beyond ASCII, such as `Äpfel` and `Birne`, so their jobs could not resume with it.
    """
    pieces = re.split(r"(\d{1,18})", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def class_name(label: object) -> str:
    """One name for 3, 3.0 and 3.000e+00, as programs write the same label."""
    text = str(label).strip()
    if re.fullmatch(r"-?\d+[.,]0+|-?\d\.\d+e\+\d\d|-?\d(\.\d+)?E\+\d\d", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def is_number(text: str) -> bool:
    """With a decimal point or a decimal comma."""
    return bool(_NUMBER.fullmatch(text))


def listing(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
