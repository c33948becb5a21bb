"""When to checkpoint: now and then, and when asked to stop."""

import errno
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ouda_core.config.document import name_of
from ouda_core.support.errors import UserError
from ouda_core.support.files import lock_for, remove_drafts

Item = TypeVar("Item")


class Stopped(KeyboardInterrupt):
    """A job ended early at a signal, with a checkpoint written."""


class _Woken(BaseException):
    """A signal has ended a wait for input."""


class Schedule:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = time.monotonic()
        self._waiting = False
        self.stopping = False

    def due(self) -> bool:
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True

    def until_stopped(self, items: Iterator[Item]) -> Iterator[Item]:
        """The items, up to a signal. The signal also ends the wait for one, which might never come."""
        while True:
            try:
                try:
                    self._waiting = True
                    item = None if self.stopping else next(items, None)
                finally:
                    self._waiting = False
            except _Woken:
                return
            if item is None:
                return
            yield item

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM wait for the end of the step. A second signal does not wait."""

        def stop(*_: object) -> None:
            if self.stopping:
                raise KeyboardInterrupt
            self.stopping = True
            if self._waiting:
                raise _Woken

        in_main_thread = threading.current_thread() is threading.main_thread()
        signals = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        previous = {number: signal.signal(number, stop) for number in signals}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keep other jobs out of a job's folder, and clear away what a killed one left half written."""
    with lock_for("run", folder, folder / ".lock"):
        remove_drafts(folder)
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            way_out = "The last checkpoint is whole: make room, and add --resume to the command."
            raise OSError(error.errno, f"{error.strerror}. {way_out}") from error


@contextmanager
def sole_writer_of(file: Path) -> Iterator[None]:
    """Keep other jobs from a file that grows, where their rows would mix."""
    marker = file.resolve().with_name(f".{file.resolve().name}.lock")
    with lock_for("run", file, marker):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it only on release.
                marker.unlink()


def require_same(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume a job as another one, and say what differs."""
    if differences := list(_differences(before, now, "")):
        if any(
            each.startswith(("method.memories was", "method.memories.0 was", "backbone was"))
            for each in differences
        ):
            differences.append("If ouda's defaults have changed since, CHANGELOG.md says how to go on.")
        raise UserError(
            "\n  ".join(["cannot resume, because this is not the job that was started:", *differences])
        )


def _differences(before: Any, now: Any, key: str) -> Iterator[str]:
    if isinstance(before, list) and isinstance(now, list):
        if len(before) == len(now):
            before, now = dict(enumerate(before)), dict(enumerate(now))
        else:
            before, now = list(map(name_of, before)), list(map(name_of, now))
    if isinstance(before, dict) and isinstance(now, dict):
        if before.get("name") != now.get("name"):
            yield f"{key} was {before.get('name')!r} and is {now.get('name')!r}"
            return
        # A key that only one side has comes from another version of ouda, not from the user.
        for name in (name for name in before if name in now):
            yield from _differences(before[name], now[name], f"{key}.{name}".lstrip("."))
    elif before != now:
        yield (
            f"{key} has changed"
            if key.startswith("data")
            else f"{key} was {before!r:.200} and is {now!r:.200}"
        )
