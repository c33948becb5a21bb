"""Weka's ARFF files. SciPy's reader misreads escaped quotes, and refuses strings, most dates and comments."""

import re
from array import array
from collections.abc import Iterator
from pathlib import Path

from ouda_core import UserError
from ouda_plugins.datasets.reading.names import listing
from ouda_plugins.datasets.reading.text_rows import lines
from ouda_plugins.datasets.tabular.grid import BETWEEN, Grid, TextGrid
from ouda_plugins.datasets.tabular.spool import Spool

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BEFORE_COMMENT = re.compile(rf"(?:(?<!\w)(?:{_QUOTED})|[^%])*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|\w.*)", re.I)
_VALUE = re.compile(rf"""\s*({_QUOTED}|(?![\s'"])[^,\t]*)[ ]*(?:[,\t]|$)""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


def read_arff(path: Path) -> Grid:
    written = _filled_lines(path)
    header, nominal = _attributes(path, written)
    rows, numbers = Spool(), array("q")
    for line, text in written:
        where = f"{path}, line {line}"
        if text.startswith("{"):
            raise UserError(f"{where}: sparse ARFF is not read. Save it as CSV or LIBSVM.")
        cells = _values(text, where)
        if len(cells) != len(header):
            raise UserError(f"{where}: the row has {len(cells)} values for {len(header)} attributes.")
        for place, declared in nominal.items():
            if cells[place] != "?" and cells[place] not in declared:
                raise UserError(f"{where}: `{cells[place]}` is none of {listing(sorted(declared))}.")
        rows.append(BETWEEN.join(cells))
        numbers.append(line)
    label = header[-1] if len(header) - 1 in nominal else None
    return TextGrid(path=path, header=header, label=label, rows=rows, lines=numbers)


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(lines(path), start=1):
        if text := (_BEFORE_COMMENT.findall(text)[0] if "%" in text else text).strip():
            yield line, text


def _attributes(path: Path, written: Iterator[tuple[int, str]]) -> tuple[list[str], dict[int, set[str]]]:
    """Read up to `@data`: the names, and the values of the nominal attributes by their places."""
    header: list[str] = []
    nominal: dict[int, set[str]] = {}
    for line, text in written:
        if text.lower().startswith("@data") and header:
            return header, nominal
        if text.lower().startswith("@attribute"):
            if not (match := _ATTRIBUTE.fullmatch(text)):
                raise UserError(f"{path}, line {line}: an attribute needs a name and a type.")
            if match[2] is not None:
                nominal[len(header)] = set(_values(match[2].strip(), f"{path}, line {line}"))
            header.append(_unquoted(match[1]))
    raise UserError(f"{path} has no line `@data` below its attributes, so it is not an ARFF file.")


def _values(text: str, where: str) -> list[str]:
    values, start, text = [], 0, text.rstrip(", ")
    while start < len(text):
        if not (match := _VALUE.match(text, start)):
            raise UserError(f"{where}: a quote is left open. Close it, or write `\\'` inside a value.")
        values.append(_unquoted(match[1].strip()))
        start = match.end()
    return values


def _unquoted(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPED.get(escape[1], escape[1]), value[1:-1])
