"""What a model keeps of its source, to judge a stream by."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ouda_core.interfaces.finding import Finding

__all__ = ["Finding", "Gist", "Record", "Witness"]

FEWEST_SOURCE_SAMPLES = 20
Record = Mapping[str, np.ndarray]
"""All that is known of a stream. It is replaced and never changed, so an earlier one undoes a step.
An empty one is that of a stream which has not begun."""


class Gist(NamedTuple):
    """What a fleet needs of a finding, for each of its keys at each step."""

    drift: float
    alarm: bool
    correction: bytes = b""
    """Streams without an alarm that have the same bytes here have the same correction."""


class Witness(ABC):
    """Made by a rehearsal on the source, and never changed. It holds no source sample."""

    name: ClassVar[str]
    """Its arrays stand under this name in a model file."""

    @property
    @abstractmethod
    def width(self) -> int:
        """Of the rows that it judges."""

    @staticmethod
    def summarise(pictures: np.ndarray) -> np.ndarray:
        """A row for each picture or signal, which has its channels first."""
        raise NotImplementedError

    @abstractmethod
    def see(self, record: Record, rows: np.ndarray) -> Record:
        """The record after these rows, in which NaN is a gap."""

    def see_each(
        self, records: Sequence[Record], rows: np.ndarray, places: Sequence[Sequence[int]]
    ) -> Sequence[Record]:
        """The records of several streams, each after the rows at its own `places`."""
        return [self.see(record, rows[own]) for record, own in zip(records, places, strict=True)]

    @abstractmethod
    def finding(self, record: Record) -> Finding: ...

    def gist(self, record: Record) -> Gist:
        found = self.finding(record)
        return Gist(found.drift, found.alarm)

    def gist_of_each(self, records: Sequence[Record]) -> list[Gist]:
        """Of streams that have begun."""
        return list(map(self.gist, records))

    @abstractmethod
    def lines(self, names: Sequence[str] | None = None) -> list[str]:
        """For the user: what will be corrected, what is left alone, and why. `names` are the columns'."""

    def by_classes(self, record: Record) -> float:
        """From 0 to 1, how well a new mix of classes explains whatever has changed."""
        return {"population": 0.0, "measuring": 0.5}.get(str(self.finding(record).cause), 1.0)

    def strangeness(self, record: Record, rows: np.ndarray, *, corrected: bool) -> np.ndarray | None:
        """How far each row lies from the source's, in deviations, if its numbers show what it is of."""
        return None

    def column_scales(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each column's centre and spread in the source, if it knows them."""
        return None

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]: ...

    @classmethod
    @abstractmethod
    def of_state(cls, state: Mapping[str, np.ndarray]) -> Self: ...
