"""Which dataset a text file belongs to. Several of them share suffixes, so the first lines decide."""

import re
from itertools import islice
from pathlib import Path
from typing import Literal

from ouda_core import UserError
from ouda_plugins.datasets.reading.image_files import is_image
from ouda_plugins.datasets.reading.names import is_number
from ouda_plugins.datasets.reading.text_rows import TOP_LINES, rows, top_lines

DELIMITED_SUFFIXES = (".csv", ".tsv")
_LIST_SUFFIXES = (".txt", ".lst", ".list")
_LIBSVM_SUFFIXES = (".libsvm", ".svm")
_OPEN_SUFFIXES = (".txt", ".dat", ".data", "")


def text_kind(path: Path) -> Literal["list", "table", "libsvm"] | None:
    suffix = path.suffix.lower()
    if not path.is_file():
        return None
    if suffix in _LIBSVM_SUFFIXES:
        return "libsvm"
    try:
        if suffix in DELIMITED_SUFFIXES:
            return "list" if _lists_images(path) else "table"
        top = top_lines(path)
    except UserError:  # Reading it gives the same message.
        return "list" if suffix == ".txt" else "table" if suffix in DELIMITED_SUFFIXES else None
    words = [line.partition("#")[0].split()[:TOP_LINES] for line in top]
    if 2 * sum(len(row) > 1 and all(map(_is_pair, row[1:])) for row in words) > len(top):
        return "libsvm"  # Its files end in anything: `.t`, `.scale`, `.tr`, `.binary`.
    if suffix not in _OPEN_SUFFIXES:
        return "list" if suffix in _LIST_SUFFIXES else None
    cells = [re.split(r"[\s,;|\"]+", line)[:TOP_LINES] for line in top]
    if 2 * sum(sum(map(is_number, row)) > 1 and not any(map(is_image, row)) for row in cells) > len(top):
        return "table"
    return "list" if suffix in _LIST_SUFFIXES else None


def _is_pair(word: str) -> bool:
    index, _, value = word.partition(":")
    return (index.isdecimal() or index == "qid") and is_number(value)


def _lists_images(path: Path) -> bool:
    """Whether a CSV or TSV lists images, and is not a table of features whose ids are file names."""
    for _, row in islice(rows(path), TOP_LINES):
        cells = [cell.strip() for cell in row]
        if any(map(is_image, cells)):
            numbers = list(filter(is_number, cells))
            return len(numbers) <= 4 and sum(not number.isdigit() for number in numbers) < 2
    return False
