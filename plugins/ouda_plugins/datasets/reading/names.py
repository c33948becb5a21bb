"""The order of names, and labels as positions among them."""

import re
from collections.abc import Sequence

import numpy as np


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `frame_2` before `frame_10`."""
    pieces = re.split(r"(\d{1,18})", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def class_name(label: object) -> str:
    """One name for 3, 3.0 and 3.000e+00, as programs write the same label."""
    text = str(label).strip()
    if re.fullmatch(r"-?\d+[.,]0+|-?\d\.\d+e\+\d\d", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def numbered(names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Labels and classes, from the class name of each sample."""
    classes = sorted(set(names), key=natural)
    position = {name: number for number, name in enumerate(classes)}
    return np.array([position[name] for name in names], dtype=np.int64), classes


def listing(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
