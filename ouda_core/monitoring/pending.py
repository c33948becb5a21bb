"""The answers that wait for a label."""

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


class Served(NamedTuple):
    answer: int
    adapted: int
    """What the method answered, which differs from `answer` while the source model is served."""
    source: int
    kept: tuple[np.ndarray, ...]
    """What each memory that learns has asked to keep."""


class Pending:
    """The latest `limit` ids, each with what was served or, once it has had its label, None."""

    def __init__(self) -> None:
        self.limit = DEFAULT_LIMIT
        self._latest: OrderedDict[str, Served | None] = OrderedDict()
        self._expired: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, name: str) -> bool:
        return self._latest.get(name) is not None

    @property
    def is_used(self) -> bool:
        return bool(self._latest)

    def add(self, entries: Iterable[tuple[str, Served]]) -> list[str]:
        """Return what the user should be told."""
        repeated = []
        for name, served in entries:
            if name in self:
                repeated.append(name)
                continue
            self._latest[name] = served
            self._latest.move_to_end(name)
        self._trim()
        return _told(repeated, "already wait for a label, which will score their first answer")

    def set_limit(self, limit: int) -> None:
        if not isinstance(limit, Integral) or limit < 0:
            raise UserError(f"max_pending: it must be a whole number, 0 or more, not {limit!r}")
        self.limit = int(limit)
        self._trim()

    def _trim(self) -> None:
        while len(self._latest) > self.limit:
            name, served = self._latest.popitem(last=False)
            if served is not None:
                self._expired[name] = None
        while len(self._expired) > self.limit:
            self._expired.popitem(last=False)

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

    def close(self, names: Iterable[str]) -> None:
        self._latest.update(dict.fromkeys(names))

    def state(self) -> dict[str, np.ndarray]:
        state = {"limit": np.array(self.limit)}
        if self._latest:
            waiting = [each for each in self._latest.values() if each is not None]
            names = json.dumps([list(self._latest), list(self._expired)]).encode()
            kept = zip(*(each.kept for each in waiting), strict=True)
            state |= {
                "ids": np.frombuffer(names, np.uint8).copy(),
                "waits": np.array([each is not None for each in self._latest.values()]),
                "answers": np.array([each[:3] for each in waiting], np.int32).reshape(-1, 3),
                **{f"kept.{index}": np.stack(rows) for index, rows in enumerate(kept)},
            }
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.limit = int(state.get("limit", self.limit))
        self._latest, self._expired = OrderedDict(), OrderedDict()
        if "ids" not in state:
            return
        latest, expired = json.loads(state["ids"].tobytes())
        kept = [state[f"kept.{index}"] for index in range(sum(key.startswith("kept.") for key in state))]
        waiting = (
            Served(answer, adapted, source, tuple(rows))
            for (answer, adapted, source), *rows in zip(state["answers"].tolist(), *kept, strict=True)
        )
        for name, waits in zip(latest, state["waits"], strict=True):
            self._latest[name] = next(waiting) if waits else None
        self._expired = OrderedDict.fromkeys(expired)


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


def id_texts(ids: Any) -> list[str]:
    values = listed(ids, "ids")
    for each in values:
        if not isinstance(each, str | Number | PurePath | UUID | date) or each != each:
            raise UserError(
                f"ids: one is missing or malformed. Each must be a text or a number, not {each!r:.60}"
            )
    return [id_text(str(each)) for each in values]


def id_text(name: str) -> str:
    """7, 7.0 and "7" are one id, since a file or a frame may have changed its type on the way."""
    return name[:-2] if name.endswith(".0") and name[:-2].removeprefix("-").isdecimal() else name


def _told(names: list[str], what: str) -> list[str]:
    return [f"{len(names):,} of the ids {what}: {listing(names, 5)}"] if names else []
