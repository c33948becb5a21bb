"""Printing to the terminal. Users' text is never read as markup or as a control code."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Control codes, and characters that the output's encoding lacks, are shown as escapes."""
    encoding = sys.stdout.encoding or "utf-8"
    text = _CONTROL.sub(lambda found: ascii(found.group())[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str) -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: Sequence[str] = ()) -> None:
    """`numbers` names the columns to align on the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(
            Text(printable(title)), justify="right" if title in numbers else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


@contextmanager
def long_job() -> Iterator[None]:
    """Show progress bars, and end an interrupted job with its message."""
    from ouda_core.support import progress

    token = progress.wanted.set(True)
    try:
        yield
    except KeyboardInterrupt as stop:
        complain(str(stop) or "Interrupted. To go on from the last checkpoint, add --resume to the command.")
        sys.exit(1)
    finally:
        progress.wanted.reset(token)
