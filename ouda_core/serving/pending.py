"""The answers that wait for a label."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from numbers import Integral, Number
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from ouda_core.inputs.classes import listing
from ouda_core.support.errors import UserError

DEFAULT_LIMIT = 20_000
"""Of ids. A day of one sample in five seconds, and about 170 MB with the features of a ResNet-50."""
_DIGEST_BYTES = 8


class Served(NamedTuple):
    answer: int
    adapted: int
    """What the method answered, which differs from `answer` while the source model is served."""
    source: int
    kept: tuple[np.ndarray, ...]
    """What each memory that learns has asked to keep."""
    log_probabilities: np.ndarray | None = None
    """A row for each of the first three, in 16 bits. Files of format 2 lack this and the next."""
    forecast: np.ndarray | None = None


_OPTIONAL = Served._fields[4:]


class _Ledger:
    """Entries from the oldest to the latest, whose changes since the last `mark` can be taken back."""

    def __init__(self, entries: Iterable[tuple[str, Served | None]] = ()) -> None:
        self._turns = 0
        self._entries = OrderedDict[str, tuple[int, Served | None]]()
        self._before: dict[str, tuple[int, Served | None] | None] = {}
        for name, served in entries:
            self.append(name, served)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def get(self, name: str) -> Served | None:
        return self._entries.get(name, (0, None))[1]

    def turn(self, name: str) -> int:
        return self._entries[name][0]

    def items(self) -> dict[str, Served | None]:
        return {name: served for name, (_, served) in self._entries.items()}

    def append(self, name: str, served: Served | None) -> None:
        self._before.setdefault(name, self._entries.get(name))
        self._turns += 1
        self._entries[name] = self._turns, served
        self._entries.move_to_end(name)

    def clear(self, name: str) -> None:
        """Drop what was served, and keep the name in its place."""
        self._before.setdefault(name, self._entries[name])
        self._entries[name] = self._entries[name][0], None

    def pop_oldest(self) -> tuple[str, Served | None]:
        name = next(iter(self._entries))
        self._before.setdefault(name, self._entries[name])
        return name, self._entries.pop(name)[1]

    def mark(self) -> None:
        self._before = {}

    def undo(self) -> None:
        kept = [(name, entry) for name, entry in {**self._entries, **self._before}.items() if entry]
        self._entries = OrderedDict(sorted(kept, key=lambda item: item[1][0]))


class Pending:
    """The latest `limit` ids, each with what was served or, once it has had its label, None."""

    def __init__(self, limit: int = DEFAULT_LIMIT) -> None:
        self.limit = limit
        self._latest, self._expired, self._delivered = _Ledger(), _Ledger(), _Ledger()

    def mark(self) -> None:
        self._latest.mark()
        self._expired.mark()
        self._delivered.mark()

    def undo(self) -> None:
        """Return to the last `mark`."""
        self._latest.undo()
        self._expired.undo()
        self._delivered.undo()

    def __contains__(self, name: str) -> bool:
        return self._latest.get(name) is not None

    @property
    def is_used(self) -> bool:
        return bool(self._latest)

    def first_deliveries(
        self, ids: Sequence[str | None], values: Sequence[bytes]
    ) -> tuple[np.ndarray, list[str], list[str]]:
        """The positions and digests of the samples that come for the first time, and what to say of the rest.

        An id alone makes no repeat, since a program may number each of its batches from 0.
        """
        first, digests, repeated = [], dict[str, None](), []
        for place, (name, value) in enumerate(zip(ids, values, strict=True)):
            if name is not None:
                digest = hashlib.sha256(ascii(name).encode() + value).digest()[:_DIGEST_BYTES].hex()
                if digest in self._delivered or digest in digests:
                    repeated.append(name)
                    continue
                digests[digest] = None
            first.append(place)
        told = _told(repeated, "came before with the same values, and were answered without learning")
        return np.array(first, int), list(digests), told

    def note_delivered(self, digests: Iterable[str]) -> None:
        for digest in digests:
            self._delivered.append(digest, None)
        self._trim()

    def add(self, entries: Iterable[tuple[str, Served]]) -> list[str]:
        """Return what the user should be told."""
        repeated = []
        for name, served in entries:
            if name in self:
                repeated.append(name)
                continue
            self._latest.append(name, served)
        self._trim()
        return _told(repeated, "already wait for a label, which will score their first answer")

    def set_limit(self, limit: int) -> None:
        if not isinstance(limit, Integral) or limit < 0:
            raise UserError(f"max_pending: it must be a whole number, 0 or more, not {limit!r}")
        self.limit = int(limit)
        self._trim()
        self.mark()  # Or what has expired would stay in memory.

    def _trim(self) -> None:
        while len(self._latest) > self.limit:
            name, served = self._latest.pop_oldest()
            if served is not None:
                self._expired.append(name, None)
        for ledger in (self._expired, self._delivered):
            while len(ledger) > self.limit:
                ledger.pop_oldest()

    def find(self, names: Sequence[str]) -> tuple[dict[str, tuple[int, Served]], list[str]]:
        """The place among `names` and the entry of each id that waits, and what to say of the others."""
        found: dict[str, tuple[int, Served]] = {}
        repeated, expired, unknown = list[str](), list[str](), list[str]()
        for place, name in enumerate(names):
            if (served := self._latest.get(name)) is not None and name not in found:
                found[name] = place, served
            else:
                (repeated if name in self._latest else expired if name in self._expired else unknown).append(
                    name
                )
        return found, [
            *_told(repeated, "have had a label already, and the repeated one is not used"),
            *_told(expired, f"have expired, since `max_pending` keeps only the latest {self.limit:,}"),
            *_told(unknown, "are unknown: no answer was kept under them, or it expired long ago"),
        ]

    def in_order(self, names: Iterable[str]) -> list[str]:
        """As they were answered."""
        return sorted(names, key=self._latest.turn)

    def close(self, names: Iterable[str]) -> None:
        for name in names:
            self._latest.clear(name)

    def state(self) -> dict[str, np.ndarray]:
        state = {"limit": np.array(self.limit)}
        if latest := self._latest.items():
            waiting = [each for each in latest.values() if each is not None]
            names = json.dumps([list(latest), list(self._expired.items())]).encode()
            kept = zip(*(each.kept for each in waiting), strict=True)
            state |= {
                "ids": np.frombuffer(names, np.uint8).copy(),
                "delivered": np.frombuffer(bytearray.fromhex("".join(self._delivered.items())), np.uint8),
                "waits": np.array([each is not None for each in latest.values()]),
                "answers": np.array([each[:3] for each in waiting], np.int32).reshape(-1, 3),
                **{f"kept.{index}": np.stack(rows) for index, rows in enumerate(kept)},
            }
            if whole := [each[4:] for each in waiting if each.forecast is not None]:
                state |= zip(_OPTIONAL, map(np.stack, zip(*whole, strict=True)), strict=True)
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.limit = int(state.get("limit", self.limit))
        self._latest, self._expired, self._delivered = _Ledger(), _Ledger(), _Ledger()
        if "ids" not in state:
            return
        if "delivered" in state:
            digests = state["delivered"].reshape(-1, _DIGEST_BYTES)
            self._delivered = _Ledger((each.tobytes().hex(), None) for each in digests)
        latest, expired = json.loads(state["ids"].tobytes())
        kept = [state[f"kept.{index}"] for index in range(sum(key.startswith("kept.") for key in state))]
        # Those of an older file lack the last fields, and have waited longest.
        ends = list(zip(*(state.get(key, ()) for key in _OPTIONAL), strict=True))
        ends[:0] = [()] * (len(state["answers"]) - len(ends))
        waiting = (
            Served(answer, adapted, source, tuple(rows), *end)
            for (answer, adapted, source), end, *rows in zip(
                state["answers"].tolist(), ends, *kept, strict=True
            )
        )
        entries = (next(waiting) if waits else None for waits in state["waits"])
        self._latest = _Ledger(zip(latest, entries, strict=True))
        self._expired = _Ledger(dict.fromkeys(expired).items())
        self.mark()


def listed(values: Any, what: str) -> list[Any]:
    """A list, an array, a tensor or a frame's column as plain values."""
    for method in ("to_list", "tolist"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    several = getattr(values, "shape", ())[1:]
    if (
        several
        or isinstance(values, str | bytes | Mapping | set | frozenset)
        or not isinstance(values, Iterable)
    ):
        raise UserError(f"{what}: give a list with one for each sample, not {values!r:.60}")
    return [each.item() if getattr(each, "ndim", None) == 0 else each for each in values]


def id_texts(ids: Any, what: str = "ids") -> list[str]:
    values = listed(ids, what)
    for each in values:
        if not isinstance(each, str | Number | PurePath | UUID | date) or each != each:
            raise UserError(
                f"{what}: one is missing or malformed. Each must be a text or a number, not {each!r:.60}"
            )
    return [id_text(str(each)) for each in values]


def id_text(name: str) -> str:
    """7, 7.0 and "7" are one id, since a file or a frame may have changed its type on the way."""
    return name[:-2] if name.endswith(".0") and name[:-2].removeprefix("-").isdecimal() else name


def _told(names: list[str], what: str) -> list[str]:
    return [f"{len(names):,} of the ids {what}: {listing(names, 5)}"] if names else []
