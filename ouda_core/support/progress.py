"""Progress bars, shown only when the command line asks for them and there is a terminal."""

import sys
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

wanted: ContextVar[bool] = ContextVar("wanted", default=False)


def tracked(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    if not (wanted.get() and sys.stderr.isatty()):
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total=total, console=Console(stderr=True), transient=True)
