"""CSV whose cells stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """What `as_text` was given."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell[1:]) else cell


def csv_lines(rows: Iterable[Sequence[str]]) -> str:
    return plain_csv_lines([as_text(cell) for cell in row] for row in rows)


def plain_csv_lines(rows: Iterable[Sequence[str]]) -> str:
    """For cells that are numbers, or have been through `as_text`."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
