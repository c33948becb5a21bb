"""The states of all keys: the latest in memory, and the idle ones on disk."""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np

from ouda_core.keyed.state import KeyState, Standing
from ouda_core.support.errors import UserError

DEFAULT_IN_MEMORY = 10_000


class Shelf:
    def __init__(self, limit: int = DEFAULT_IN_MEMORY) -> None:
        if not isinstance(limit, int | np.integer) or limit < 0:
            raise UserError(f"max_in_memory: it must be a whole number, 0 or more, not {limit!r}")
        self.limit: int = int(limit)
        self.standings: dict[str, Standing] = {}
        """Of every key."""
        self._held: dict[str, KeyState] = {}
        # With no name, SQLite makes a private file once it needs one, which goes when the process does.
        self._disk: sqlite3.Connection = sqlite3.connect("", check_same_thread=False)
        self._disk.execute("CREATE TABLE states (key BLOB PRIMARY KEY, state BLOB)")
        weakref.finalize(self, self._disk.close)

    def __getitem__(self, key: str) -> KeyState:
        return self._held.get(key) or KeyState.unpacked(self.packed(key), self.standings[key])

    def packed(self, key: str) -> bytes:
        if key in self._held:
            return self._held[key].packed()
        return self._disk.execute("SELECT state FROM states WHERE key = ?", (_encoded(key),)).fetchone()[0]

    @contextmanager
    def lent(self, keys: Iterable[str], new: KeyState) -> Iterator[dict[str, KeyState]]:
        """The keys' states, to be replaced. Nothing of that stays unless the caller's block ends well."""
        states = {key: self[key] if key in self.standings else new for key in keys}
        ledgers = [each.pending for each in states.values() if each.pending]
        for pending in ledgers:
            pending.mark()
        try:
            yield states
            self._put(states)
        except BaseException:
            for pending in ledgers:
                pending.undo()
            raise

    def _put(self, states: Mapping[str, KeyState]) -> None:
        held = self._held
        surplus = len(held) + sum(key not in held for key in states) - self.limit
        by_age = chain((item for item in held.items() if item[0] not in states), states.items())
        idle = dict(islice(by_age, max(surplus, 0)))
        self._write((key, state.packed()) for key, state in idle.items())
        for key, state in states.items():
            held.pop(key, None)
            held[key], self.standings[key] = state, state.standing
        for key in idle:
            del held[key]

    def fill(self, standings: Mapping[str, Standing], packed: Iterable[bytes]) -> None:
        """With stored keys. Each stays on disk until it is asked for."""
        self._write(zip(standings, packed, strict=True))
        self.standings.update(standings)

    def _write(self, states: Iterable[tuple[str, bytes]]) -> None:
        with self._disk:
            rows = ((_encoded(key), state) for key, state in states)
            self._disk.executemany("REPLACE INTO states VALUES (?, ?)", rows)


def _encoded(key: str) -> bytes:
    return key.encode(errors="surrogatepass")
