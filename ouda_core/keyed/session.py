"""One session that takes each key's state in turn. The keys that are at rest take their step together."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ouda_core.drift.witness import Gist, Record
from ouda_core.engine.arrival import Arrival
from ouda_core.keyed.health import FleetHealth
from ouda_core.keyed.shelf import Shelf
from ouda_core.keyed.state import KeyState, Standing, difference, with_difference
from ouda_core.networks.table import Inputs
from ouda_core.serving.monitors.monitor import Answered, Streams
from ouda_core.serving.pending import Pending
from ouda_core.serving.session import Session
from ouda_core.support.isolation import plain_mode

States = dict[str, KeyState]
Places = Mapping[str, list[int]]
"""Each key's rows in a batch."""


def places_of(keys: Sequence[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        places.setdefault(key, []).append(row)
    return places


@dataclass
class Replies:
    """To a batch of many keys. What was not asked for is None."""

    probabilities: Tensor
    source: np.ndarray | None = None
    """The source model's classes."""
    unknown: np.ndarray | None = None
    notices: list[str] = field(default_factory=list)

    def blank(self, samples: int) -> "Replies":
        """With room for the same of so many samples."""
        source, unknown = (
            None if each is None else np.empty(samples, each.dtype) for each in (self.source, self.unknown)
        )
        return Replies(
            torch.empty(samples, self.probabilities.shape[1], dtype=torch.float32), source, unknown
        )

    def write(self, rows: Sequence[int] | np.ndarray, part: "Replies") -> None:
        self.probabilities.numpy()[rows] = part.probabilities.numpy()
        self.notices += part.notices
        for whole, own in ((self.source, part.source), (self.unknown, part.unknown)):
            if whole is not None:
                whole[rows] = own


@dataclass
class _SharedOutlook:
    """Stands for that of each key without an alarm, as long as nobody asks for a key's own mix of classes."""

    classes: int
    was_asked: bool = False

    def temperature(self, head: Tensor, logits: Tensor, *, is_next: bool) -> float:
        return 1.0

    def odds(self) -> np.ndarray:
        self.was_asked = True
        return np.ones(self.classes)

    def unknown(self, head: Tensor) -> np.ndarray:
        self.was_asked = True
        return np.zeros(len(head), bool)


class KeyedSession:
    def __init__(self, start: Session, *, with_source: bool = False, with_unknown: bool = False) -> None:
        """`start` is where a new key begins. It must take no more steps."""
        self.start, self._session = start, start.fork()
        self._start = _engine_state(start)
        self.empty = Replies(
            torch.empty(0, len(start.engine.blueprint.classes)),
            np.empty(0, int) if with_source else None,
            np.empty(0) if with_unknown else None,
        )
        self._adapted: bytes | None = b""
        """Which state the engine has, if that is known."""
        self.new = KeyState(b"", start.engine.steps, start.is_at_rest, start.records, None, Standing())

    def step(
        self,
        states: States,
        inputs: Inputs,
        places: Places,
        ids: Sequence[str] | None = None,
    ) -> Replies:
        """Answer each key's rows as its own session would, and replace its entry of `states`."""
        answered, with_source = self.empty.blank(len(inputs)), self.empty.source is not None
        batch, left = self._session.engine.receive(inputs), dict(places)
        for seen in self._at_rest(states, batch, places) if ids is None else ():
            if self._step_together(states, batch, {key: places[key] for key in seen}, seen, answered):
                for key in seen:
                    del left[key]
        for key, rows in left.items():
            part, names = batch.part(np.array(rows)), ids and [ids[row] for row in rows]
            with (
                self._as(states, key, with_ids=ids is not None) as session,
                session.step(part, names, with_source=with_source) as reply,
            ):
                answered.write(
                    rows, self._replies(part, reply.logits, reply.unknown, _of(key, reply.notices))
                )
        return answered

    def _replies(
        self, batch: Arrival, logits: Tensor, unknown: Callable[[], np.ndarray], notices: list[str]
    ) -> Replies:
        source = None if self.empty.source is None else batch.source_classes()
        return Replies(
            logits.softmax(1).cpu(), source, None if self.empty.unknown is None else unknown(), notices
        )

    def learn(self, states: States, places: Places, ids: Sequence[str], labels: Sequence[int]) -> list[str]:
        notices = []
        for key, rows in places.items():
            with self._as(states, key, with_ids=True) as session:
                notices += _of(key, session.learn([ids[row] for row in rows], [labels[row] for row in rows]))
        return notices

    def _at_rest(
        self, states: States, batch: Arrival, places: Places
    ) -> list[dict[str, tuple[Record, Gist]]]:
        """Groups of keys that are alike and stay calm, each key with its drift's record after the batch."""
        engine, drift = self._session.engine, self._session.drift
        keys = [key for key in places if states[key].at_rest]
        if (
            len(keys) < 2
            or engine.network.mixes_samples
            or not drift.witness
            or (rows := drift.rows(engine, batch)) is None
        ):
            return []
        before = [states[key].records.get("drift", {}) for key in keys]
        groups: dict[tuple[bytes, bytes], dict[str, tuple[Record, Gist]]] = {}
        after = drift.witness.see_each(before, rows, [places[key] for key in keys])
        for key, record, gist in zip(keys, after, drift.witness.gist_of_each(after), strict=True):
            if not gist.alarm:
                groups.setdefault((states[key].adapted, gist.correction), {})[key] = record, gist
        return list(groups.values())

    def _step_together(
        self,
        states: States,
        batch: Arrival,
        places: Places,
        seen: Mapping[str, tuple[Record, Gist]],
        answered: Replies,
    ) -> bool:
        """False, with nothing done, if the step changes the engine or asks for what is each key's own."""
        first, rows = next(iter(places)), sorted(row for own in places.values() for row in own)
        session = self.turned_to(states[first]._replace(records={"drift": seen[first][0]}))
        part, self._adapted = batch.part(np.array(rows)), None
        model, outlook = session.engine.live.model, _SharedOutlook(answered.probabilities.shape[1])
        if model.drift and model.drift.outlook:
            model.drift = replace(model.drift, outlook=outlook)
        outcome = session.engine.step(part)
        self._adapted = difference(_engine_state(session), self._start)
        if outcome.notices or outlook.was_asked or self._adapted != states[first].adapted:
            return False
        among = {row: place for place, row in enumerate(rows)}
        records = [dict(states[key].records) for key in places]
        step = Answered.of(session.engine, part, outcome, outcome.logits)
        session.show_each(step, Streams(records, [[among[row] for row in own] for own in places.values()]))
        for (key, own), after in zip(places.items(), records, strict=True):
            before, (after["drift"], gist) = states[key], seen[key]
            standing = Standing(False, gist.drift, before.standing.samples + len(own))
            states[key] = KeyState(before.adapted, before.steps + 1, True, after, before.pending, standing)
        answered.write(rows, self._replies(part, outcome.logits, partial(session.unknown.scores, step), []))
        return True

    def turned_to(self, state: KeyState) -> Session:
        """The session, with this state until the next call."""
        session, had, self._adapted = self._session, self._adapted, None
        if had != state.adapted:
            session.engine.restore(with_difference(self._start, state.adapted) | {"steps": torch.tensor(0)})
        self._adapted, session.engine.steps = state.adapted, state.steps
        session.pending = state.pending or Pending(self.start.pending.limit)
        session.return_to(state.records)
        return session

    @contextmanager
    def _as(self, states: States, key: str, *, with_ids: bool) -> Iterator[Session]:
        """The session in the key's state. What becomes of that is the key's next state."""
        before = states[key]
        session, self._adapted = self.turned_to(before), None
        seen = session.changes.samples
        yield session
        self._adapted = adapted = difference(_engine_state(session), self._start)
        found = session.engine.live.model.drift
        samples = before.standing.samples + session.changes.samples - seen
        states[key] = KeyState(
            adapted,
            session.engine.steps,
            session.is_at_rest,
            session.records,
            session.pending if with_ids else before.pending,
            Standing(found.alarm, found.drift, samples) if found else Standing(samples=samples),
        )

    def health(self, shelf: Shelf, worst: int) -> FleetHealth:
        standings = shelf.standings
        keys = heapq.nlargest(worst, standings, standings.__getitem__)
        return FleetHealth(
            keys=len(standings),
            samples=sum(each.samples for each in standings.values()),
            alarms=sum(each.alarm for each in standings.values()),
            worst={key: self.turned_to(shelf[key]).health() for key in keys},
        )


def _engine_state(session: Session) -> dict[str, Tensor]:
    """Without the count of steps, in which keys that are alike still differ."""
    with plain_mode(session.engine.device):
        return {name: each for name, each in session.engine.state().items() if name != "steps"}


def _of(key: str, notices: Sequence[str]) -> list[str]:
    return [f"`{key}`: {each}" for each in notices]
