"""One pass over a log, in which each method answers each batch."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ouda_core.networks.table import Inputs
from ouda_core.saving.loading import Loader
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError

BASELINE = "source-only"
_NO_PARTS = {"aligners": [], "source_free": True}
# A look at `health` costs about as much as a step.
_SAMPLES_PER_LOOK = 100


class Piece(NamedTuple):
    """A batch of the log."""

    rows: np.ndarray
    """Its samples' places in the order of time."""
    inputs: Inputs
    fresh: bool = False
    """Whether it starts a stream of its own, as a device's first batch does."""


class Track:
    """What a method did, for each sample of the log. `health` is that of the next look, NaN where unknown."""

    def __init__(self, name: str, samples: int) -> None:
        self.name = name
        self.answers = np.zeros(samples, np.int32)
        self.drift, self.estimate, self.low, self.high = np.full((4, samples), np.nan, np.float32)
        self.labelled = 0
        """The late labels that it was given."""


@dataclass(frozen=True)
class Played:
    classes: tuple[str, ...]
    tracks: list[Track]
    """Source-only comes first."""
    labels: np.ndarray
    """-1 where there is none."""
    looks: list[np.ndarray]
    """The rows between one look and the next, in the order in which they were played."""
    streams: Mapping[str, np.ndarray]
    """The rows of each key."""
    notes: list[str]


class _Player:
    def __init__(self, name: str, session: Session, labels: np.ndarray, delay: int | None) -> None:
        self.session, self.track = session, Track(name, len(labels))
        self._labels, self._delay = labels, delay
        self._waiting, self._answered = deque[tuple[int, int]](), 0
        if delay is not None:
            session.pending.set_limit(len(labels))

    def restart(self) -> None:
        self.session.reset()
        self._waiting.clear()

    def step(self, piece: Piece) -> None:
        ids = None
        if self._delay is not None:
            ids = [str(row) if self._labels[row] >= 0 else None for row in piece.rows]
            places = enumerate(piece.rows.tolist(), self._answered + 1 + self._delay)
            self._waiting += [(due, row) for due, row in places if self._labels[row] >= 0]
        engine = self.session.engine
        with engine.turn(), self.session.step(engine.receive(piece.inputs), ids) as reply:
            self.track.answers[piece.rows] = reply.probabilities.numpy().argmax(1)
        self._answered += len(piece.rows)
        due = []
        while self._waiting and self._waiting[0][0] <= self._answered:
            due.append(self._waiting.popleft()[1])
        if due:
            self.session.learn(list(map(str, due)), self._labels[due].tolist())
            self.track.labelled += len(due)

    def look(self, rows: np.ndarray) -> None:
        health, track = self.session.health(), self.track
        if health.drift is not None:
            track.drift[rows] = health.drift
        if health.estimated_interval is not None:
            track.estimate[rows] = health.estimated_accuracy
            track.low[rows], track.high[rows] = health.estimated_interval


class Replay:
    """Each method starts from the model as it was fitted."""

    def __init__(self, loader: Loader, methods: Sequence[Any] | None) -> None:
        """None stands for the model's own method."""
        self.notes: list[str] = []
        self._loader, self._own = loader, loader.session()
        self.network = self._own.engine.network
        self._sessions = {BASELINE: self._session(_NO_PARTS)}
        if isinstance(methods, str | Mapping):
            methods = [methods]
        for method in [None] if methods is None else [each for each in methods if each != BASELINE]:
            session = self._own if method is None else self._session(method)
            session.engine.require_source()
            label = method if isinstance(method, str) else session.engine.blueprint.method.label
            names = (label if number == 1 else f"{label} ({number})" for number in range(1, 1000))
            self._sessions[next(name for name in names if name not in self._sessions)] = session
        if len(self._sessions) == 1:
            raise UserError(f"methods: name at least one to set beside `{BASELINE}`")

    def _session(self, method: Any) -> Session:
        settings = self._loader.settings.model_copy(update={"method": method, "estimator": None})
        loader = replace(self._loader, settings=settings, notes=[])
        session = loader.session()
        self.notes += [*loader.notes, *session.engine.notes]
        return session

    def play(
        self,
        pieces: Iterable[Piece],
        labels: np.ndarray,
        streams: Mapping[str, np.ndarray],
        label_delay: int | None,
    ) -> Played:
        """Labels only score the answers, unless `label_delay` says when each is handed in."""
        players = [
            _Player(name, session, labels, None if name == BASELINE else label_delay)
            for name, session in self._sessions.items()
        ]
        as_fitted, looks = np.zeros(len(labels), np.int32), list[np.ndarray]()
        for stretch in _stretches(pieces):
            if stretch[0].fresh:
                for player in players:
                    player.restart()
            for piece in stretch:
                as_fitted[piece.rows] = self._own.engine.receive(piece.inputs).source_classes()
                for player in players:
                    player.step(piece)
            looks.append(np.concatenate([piece.rows for piece in stretch]))
            for player in players:
                player.look(looks[-1])
        tracks = [player.track for player in players]
        # A model's memories may refine its answers before any step. Those are the ones to beat.
        if not np.array_equal(as_fitted, (source := tracks[0]).answers):
            source.answers, source.estimate[:], source.low[:], source.high[:] = as_fitted, *[np.nan] * 3
        classes = self._own.engine.blueprint.classes
        return Played(classes, tracks, labels, looks, streams, list(dict.fromkeys(self.notes)))


def _stretches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """The pieces from one look to the next. None spans two streams."""
    stretch: list[Piece] = []
    for piece in pieces:
        if stretch and (piece.fresh or sum(len(each.rows) for each in stretch) >= _SAMPLES_PER_LOOK):
            yield stretch
            stretch = []
        stretch.append(piece)
    yield stretch
