"""Which calls of adapters may run at once. No adapter holds a lock itself, so each can be pickled."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from weakref import WeakKeyDictionary


class _Locks:
    def __init__(self) -> None:
        self.turns: WeakKeyDictionary[object, AbstractContextManager[bool]] = WeakKeyDictionary()
        self.gate, self.left = threading.RLock(), threading.Condition()
        self.inside: set[int] = set()
        """The threads that are in some turn."""


_locks = _Locks()
if hasattr(os, "register_at_fork"):  # The threads that held them do not live on in a forked child.
    os.register_at_fork(after_in_child=lambda: _Locks.__init__(_locks))


@contextmanager
def turn_of(owner: object) -> Iterator[None]:
    """One thread at a time for this owner."""
    thread = threading.get_ident()
    is_outermost = thread not in _locks.inside
    try:
        if is_outermost:
            with _locks.gate:
                _locks.inside.add(thread)
        with _locks.turns.get(owner) or _locks.turns.setdefault(owner, threading.RLock()):
            yield
    finally:
        if is_outermost:
            with _locks.left:
                _locks.inside.discard(thread)
                _locks.left.notify_all()


@contextmanager
def exclusive() -> Iterator[None]:
    """One thread at a time in the whole process, as torch's global generator needs."""
    with turn_of(_locks):
        yield


@contextmanager
def standstill() -> Iterator[None]:
    """No other thread is in any turn: an export takes apart what forks share, and switches torch's mode."""
    with _locks.gate:
        with _locks.left:
            _locks.left.wait_for(lambda: _locks.inside <= {threading.get_ident()})
        yield
