"""A block of rows, cut by key into parts that can be answered anywhere, and again, with the same result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from ouda_core.deploy.feed import InOrder
from ouda_core.keyed.session import KeyedSession, Replies, States, places_of
from ouda_core.networks.table import Inputs


@dataclass(frozen=True)
class Partition:
    inputs: Inputs
    keys: Sequence[str]
    states: States
    batch_size: int

    def answered(self, session: KeyedSession) -> tuple[Replies, States]:
        """Each key's first batch is in one step, each key's second in the next, and so on."""
        states, stream = dict(self.states), InOrder(batch_size=self.batch_size)
        answered = session.empty.blank(len(self.keys))
        for turn in zip_longest(*(stream.in_batches(np.array(own)) for own in places_of(self.keys).values())):
            rows = np.concatenate([each.rows for each in turn if each])
            places = places_of([self.keys[row] for row in rows])
            answered.write(rows, session.step(states, self.inputs[rows], places))
        return answered, states


Workers = Callable[[Sequence[Partition]], Iterable[tuple[Replies, States]]]
"""Answers the partitions, and gives the results in their order."""


def dealt(keys: Sequence[str], count: int) -> Iterator[np.ndarray]:
    """The rows of up to `count` partitions. The workers have no say in them, nor so in the rounding."""
    places = list(places_of(keys).values())
    for first in range(min(count, len(places))):
        yield np.concatenate(places[first::count])
