"""The header and rows of a CSV, TSV or Parquet table."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ouda_core import UserError
from ouda_plugins.datasets.reading.text_rows import rows

PARQUET_SUFFIXES = (".parquet", ".pq")


class TableFile(NamedTuple):
    header: list[str]
    rows: Iterator[tuple[str, Sequence[Any]]]
    """Where each row is, for messages, and as many cells as the header has."""
    notes: list[str]


def open_table(path: Path, separator: str | None) -> TableFile:
    return _parquet(path) if path.suffix.lower() in PARQUET_SUFFIXES else _delimited(path, separator)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", text, re.I))


def _parquet(path: Path) -> TableFile:
    import polars

    try:
        with path.open("rb") as file:  # Given a name, polars would expand `[`, `*` and `?` in it.
            frame = polars.read_parquet(file)
    except (OSError, polars.exceptions.PolarsError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error}") from None
    numbered = ((f"row {row} (counting from 0)", cells) for row, cells in enumerate(frame.iter_rows()))
    return TableFile([name.strip() for name in frame.columns], numbered, [])


def _delimited(path: Path, separator: str | None) -> TableFile:
    remaining = (row for row in rows(path, separator) if not row[1][0].startswith("# ") or any(row[1][1:]))
    top = list(islice(remaining, 20))
    if not top:
        raise UserError(f"{path} is empty.")
    # A title fills one cell. So may the header of one column beside pandas' index, but not the first cell.
    start = next((place for place, (_, cells) in enumerate(top) if any(cells[1:])), 0)
    line, header = top[start]
    notes = [f"Left out what stands above the header, which is on line {line}."] if start else []

    def padded() -> Iterator[tuple[str, list[str]]]:
        for line, cells in chain(top[start + 1 :], remaining):
            if cells == header and not all(map(is_number, cells)):  # Tables that were joined repeat it.
                continue
            if any(cells[len(header) :]):
                raise UserError(
                    f"{path}, line {line}: the row has {len(cells)} cells, but the header has {len(header)}. "
                    "Check the row, or give the table's `separator`."
                )
            yield f"line {line}", (cells + [""] * len(header))[: len(header)]

    return TableFile(header, padded(), notes)
