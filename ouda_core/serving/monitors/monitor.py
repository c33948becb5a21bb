"""What the session asks of a monitor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ouda_core.drift.stacks import each_after
from ouda_core.drift.witness import Record
from ouda_core.engine.arrival import Arrival, classes_of
from ouda_core.engine.engine import Engine
from ouda_core.engine.loop import Outcome

HORIZON = 250
"""In samples: an answer's weight among the recent ones falls to a third, so they count as 500 would."""


class Answered(NamedTuple):
    engine: Engine
    batch: Arrival
    served: np.ndarray
    """The classes."""
    head: np.ndarray
    """The head's logits, after any correction inside the model."""
    logits: np.ndarray
    """The method's, up to its first memory that learns from labels: that one may have tempered them."""
    answers: np.ndarray
    """The classes after its last such memory. What a later one, such as a smoother, gains is not judged."""
    corrected: bool
    alarm: bool

    @classmethod
    def of(cls, engine: Engine, batch: Arrival, outcome: Outcome, logits: Tensor) -> "Answered":
        """`logits` are those that are served, which may be the source model's."""
        live, chain, served = engine.live, outcome.chain, classes_of(logits)
        places = [place for place, memory in enumerate(live.memories) if memory in live.learning]
        before = after = logits
        if places and logits is outcome.logits:
            before, after = chain[places[0]], chain[places[-1] + 1]
        head = chain[0].cpu().numpy()
        return cls(
            engine,
            batch,
            served,
            head,
            head if before is chain[0] else before.cpu().numpy(),
            served if after is logits else classes_of(after),
            outcome.target.corrected,
            bool(live.model.drift and live.model.drift.alarm),
        )


class Streams(NamedTuple):
    """A fleet's keys that have no alarm, and share a batch."""

    records: Sequence[dict[str, Record]]
    """Each one's, by monitor."""
    rows: Sequence[Sequence[int]]

    def after(
        self, name: str, after: Callable[[Record, np.ndarray], Record], measures: np.ndarray
    ) -> Sequence[Record]:
        return each_after(after, [each.get(name, {}) for each in self.records], measures, self.rows)


class ByModel(NamedTuple):
    served: np.ndarray
    adapted: np.ndarray
    source: np.ndarray


@dataclass(frozen=True)
class Labelled:
    """Samples whose labels have come, in the order in which they were answered."""

    labels: np.ndarray
    right: ByModel
    probabilities: ByModel | None
    """None if an older release answered some of them."""
    forecasts: np.ndarray | None
    """What `Estimate.forecasts` said of each as it was served."""


class Monitor:
    def __init__(self) -> None:
        self.record: Record = {}
        self.fitted: Record = {}
        """What the rehearsal found. It is never changed, and forks share it."""

    def meet(self, engine: Engine, batch: Arrival) -> None:
        """Take in a batch before the method does."""

    def see(self, answered: Answered) -> None:
        """Take in a batch that has been answered."""

    def see_each(self, answered: Answered, streams: Streams) -> Sequence[Record]:
        """What `see` would make of each stream's record, or nothing if they stay as they are."""
        return ()

    def learn(self, labelled: Labelled) -> list[str]:
        """Take in late labels, and return what the user should be told."""
        return []

    def report(self, engine: Engine) -> dict[str, Any]:
        """Its fields of `Health`. The `notices` of all monitors are joined."""
        raise NotImplementedError

    @property
    def notes(self) -> list[str]:
        """What any result of this model must say."""
        return []
