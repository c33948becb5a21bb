"""Excel workbooks, through fastexcel."""

import zipfile
from pathlib import Path

from ouda_core import UserError
from ouda_plugins.datasets.reading.names import is_number, listing
from ouda_plugins.datasets.reading.text_rows import Row

MAX_UNPACKED_BYTES = 2 << 30


def read_sheet(path: Path, sheet: str | None) -> tuple[list[Row], list[str]]:
    """The rows, of which an empty one has no cells, and notes."""
    try:
        import fastexcel
    except ImportError:
        raise UserError(
            f"Reading {path} needs the library fastexcel. Install it, or save it as CSV."
        ) from None
    try:
        if (size := _unpacked_size(path)) > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{path} unpacks to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES:,}. Save it as CSV."
            )
        book = fastexcel.read_excel(path)
        names = book.sheet_names
        if not names or sheet not in (None, *names):
            raise UserError(
                f"{path} has no sheet `{sheet or 1}`; it has {listing(names) or 'none'}. "
                "Name one as `sheet`, or save the table as CSV."
            )
        # As text, numbers are rounded to nine decimals; as numbers, dates and `007` lose their form.
        texts, numbers = (
            book.load_sheet(sheet or 0, header_row=None, skip_rows=0, dtypes=kind).to_polars().iter_rows()
            for kind in ("string", "float")
        )
    except (OSError, zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"Cannot read {path} as an Excel workbook: {cause}. Save it as CSV.") from None
    table = [list(map(_cell, *pair)) for pair in zip(texts, numbers, strict=True)]
    notes = [f"Read the first of the sheets {listing(names)}; `sheet` chooses another."]
    rows = [(number, cells if any(cells) else []) for number, cells in enumerate(table, start=1)]
    return rows, notes if sheet is None and len(names) > 1 else []


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):  # An .xls is not packed.
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _cell(text: str | None, number: float | None) -> str:
    if text is None:
        return ""
    rounded = number is not None and is_number(text) and float(text.replace(",", ".")) != number
    return repr(number) if rounded else text.strip()
