"""The rows of text files, with their line numbers, and what lists and tables agree on."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ouda_core import UserError
from ouda_plugins.datasets.reading.image_files import is_image

DELIMITED_SUFFIXES = (".csv", ".tsv")
LABEL_COLUMNS = ("label", "labels", "class", "target", "category", "y")
_PANDAS_INDEX = ("unnamed: 0", "__index_level_0__", "")
ID_COLUMNS = ("id", "sample_id", "sample", "name", "file", "filename", "path", "index", *_PANDAS_INDEX)

Row = tuple[int, list[str]]


def lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                if "\0" in line:  # UTF-16 without a byte-order mark is also valid UTF-8.
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def rows(path: Path, separator: str | None = None) -> Iterator[Row]:
    """The line number and trimmed cells of every row that is not blank."""
    reader = csv.reader(lines(path), delimiter=separator or _separator(path), skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: {error}. Is a quote left open?") from None


def lists_images(path: Path) -> bool:
    """Whether a CSV or TSV lists images, and is not a table of features whose ids are file names."""
    try:
        for _, cells in islice(rows(path), 20):
            if any(map(is_image, cells)):
                numbers = [cell for cell in cells if re.fullmatch(r"[+-]?[\d.,]+(e[+-]?\d+)?", cell, re.I)]
                return len(numbers) <= 4 and sum(not number.isdigit() for number in numbers) < 2
    except UserError:
        pass  # Reading it as a table gives the same message.
    return False


def _separator(path: Path) -> str:
    """Commas come last, because they also occur in numbers."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in islice(filter(str.strip, lines(path)), 20)]
    for separator in "\t;|":
        if 2 * sum(separator in line for line in unquoted) > len(unquoted):
            return separator
    return ","
