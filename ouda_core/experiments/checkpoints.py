"""When to checkpoint: now and then, and when asked to stop."""

import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ouda_core.interfaces.errors import UserError


class Stopped(KeyboardInterrupt):
    """A job ended early at a signal, with a checkpoint written."""


class Schedule:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = time.monotonic()
        self.stopping = False

    def due(self) -> bool:
        if not self.stopping and time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM wait for the end of the step. A second signal does not wait."""

        def stop(*_: object) -> None:
            if self.stopping:
                raise KeyboardInterrupt
            self.stopping = True

        in_main_thread = threading.current_thread() is threading.main_thread()
        signals = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        previous = {number: signal.signal(number, stop) for number in signals}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def require_same(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume a job as another one, and say what differs."""
    if differences := list(_differences(before, now, "")):
        raise UserError(
            "\n  ".join(["cannot resume, because this is not the job that was started:", *differences])
        )


def _differences(before: Any, now: Any, key: str) -> Iterator[str]:
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        before, now = dict(enumerate(before)), dict(enumerate(now))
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
