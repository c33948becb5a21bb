"""The entries of a list of images, as text or as a spreadsheet saves it."""

import re
from pathlib import Path
from typing import NamedTuple

from ouda_core import UserError
from ouda_plugins.datasets.reading.image_files import SUFFIXES, UNREAD_SUFFIXES, is_image
from ouda_plugins.datasets.reading.kinds import DELIMITED_SUFFIXES
from ouda_plugins.datasets.reading.names import ID_COLUMNS, LABEL_COLUMNS, listing
from ouda_plugins.datasets.reading.text_rows import Row, lines, rows

# Blanks occur in paths and in class names, so the path ends at the image's suffix.
_PATH_AND_LABEL = re.compile(
    rf"""["']?(.*(?:{"|".join(map(re.escape, SUFFIXES))}))["']?(?:[\s,;]+(.*))?""", re.I
)


class Listed(NamedTuple):
    line: int
    parts: tuple[str, ...]
    """The path, split at either kind of slash. An absolute one starts with `/`, `//` or `C:/`."""
    label: str | None
    """As written; None in a list without labels."""


def read_list(path: Path, label_column: str | None) -> tuple[list[Listed], list[str]]:
    """The entries, and notes."""
    delimited = path.suffix.lower() in DELIMITED_SUFFIXES
    table = [
        (line, [cell.strip() for cell in cells])
        for line, cells in (rows(path) if delimited else _plain_rows(path))
        if not _is_comment(cells)
    ]
    start = next((place for place, (_, cells) in enumerate(table) if any(map(is_image, cells))), None)
    if start is None:
        raise UserError(f"{path} lists no images. Give each line a path that ends in {', '.join(SUFFIXES)}.")
    above, body = table[:start], table[start:]
    path_place = next(place for place, cell in enumerate(body[0][1]) if is_image(cell))
    for line, cells in above:
        cell = _cell(cells, path_place).lower()
        if re.search(r"[/\\].*\.\w{2,4}\b", cell) or any(suffix in cell for suffix in UNREAD_SUFFIXES):
            raise _no_image(path, line, cells)
    header = above[-1][1] if delimited and above and len(above[-1][1]) >= len(body[0][1]) else []
    titles = [str(line) for line, _ in (above[:-1] if header else above)]
    notes = [f"Left out what stands above the list, on line {', '.join(titles[:8])}."] if titles else []

    label_place = _label_place(path, header, body, path_place, label_column)
    entries = []
    for line, cells in body:
        if cells == header:  # Lists that were joined repeat it.
            continue
        if not is_image(_cell(cells, path_place)):
            raise _no_image(path, line, cells)
        label = None if label_place is None else _cell(cells, label_place)
        entries.append(Listed(line, _parts(cells[path_place]), label))
    return entries, notes


def _plain_rows(path: Path) -> list[Row]:
    table = []
    for line, text in enumerate(map(str.strip, lines(path)), start=1):
        if text.startswith("# ") or not text:
            continue
        match = _PATH_AND_LABEL.fullmatch(text)
        label = (match[2] or "").strip("\"'") if match else ""
        if re.fullmatch(r"-?\d+(\s+-?[\d.]+)+", label):
            raise UserError(f"{path}, line {line}: `{label}` is several numbers. Give each image one label.")
        table.append((line, [match[1], label] if match else [text]))
    return table


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") or (cells[0].startswith("#") and len(cells) == 1)


def _cell(cells: list[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""


def _no_image(path: Path, line: int, cells: list[str]) -> UserError:
    return UserError(
        f"{path}, line {line}: `{' '.join(cells)[:200]}` holds no path that ends in {', '.join(SUFFIXES)}."
    )


def _parts(written: str) -> tuple[str, ...]:
    parts = tuple(part for part in re.split(r"[/\\]", written) if part not in ("", "."))
    if re.match(r"[A-Za-z]:[/\\]", written):
        return (f"{parts[0]}/", *parts[1:])
    slashes = len(written) - len(written.lstrip("/\\"))  # Two lead to a server on Windows.
    return ("/" * min(slashes, 2), *parts) if slashes else parts


def _label_place(
    path: Path, header: list[str], body: list[Row], path_place: int, label_column: str | None
) -> int | None:
    if label_column is not None:
        if label_column not in header:
            raise UserError(
                f"{path} has no column `{label_column}`; its header has {listing(header) or 'none'}."
            )
        return header.index(label_column)
    filled = sorted({place for _, cells in body for place, cell in enumerate(cells) if cell} - {path_place})
    if header:
        for line, cells in body:
            if any(cells[len(header) :]):
                raise UserError(f"{path}, line {line}: the row has more cells than the header.")
        named = [place for place in filled if header[place].casefold() in LABEL_COLUMNS]
        filled = named or [place for place in filled if header[place].casefold() not in ID_COLUMNS]
    if len(filled) > 1:
        columns = [header[place] if header else f"column {place + 1}" for place in filled]
        raise UserError(
            f"{path}: any of {listing(columns)} could hold the class. Name it in a header, and give it as "
            "`{name: list, path: …, label: COLUMN}`."
        )
    return filled[0] if filled else None
