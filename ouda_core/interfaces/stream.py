"""Streams choose the order and the batching of the target."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from ouda_core.interfaces.component import Component


@dataclass(frozen=True, kw_only=True)
class TargetLayout:
    """All that a stream may know of the target. Several targets are numbered as one, in turn."""

    domains: np.ndarray
    """For each row, the position in the config of the target that it comes from."""
    labels: np.ndarray | None = None
    """For each row, its class. Given only to a stream that sets `needs_labels`."""

    def __len__(self) -> int:
        return len(self.domains)


@dataclass(frozen=True)
class Delivery:
    """One batch of the stream."""

    rows: np.ndarray
    """Positions in the target."""
    reset: bool = False
    """Return to the fitted model before this batch."""


class Stream(Component, ABC):
    """Plans the batches. The same layout and generator must give the same plan: resuming relies on it.

    Examples:
        >>> import numpy as np
        >>> from ouda_core import Stream, TargetLayout
        >>> class Backwards(Stream):
        ...     def deliveries(self, target, random):
        ...         return self.in_batches(np.arange(len(target))[::-1])
        >>> layout = TargetLayout(domains=np.zeros(4, int))
        >>> [each.rows.tolist() for each in Backwards(batch_size=2).deliveries(layout, None)]
        [[3, 2], [1, 0]]
    """

    class Options(Component.Options):
        batch_size: PositiveInt = 36
        """Samples per step."""

    options: Options

    needs_labels: bool = False
    """True for a stream that simulates label shift."""

    @abstractmethod
    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        """Yield the batches in order."""

    def in_batches(self, rows: np.ndarray) -> Iterator[Delivery]:
        """Cut rows into batches. A remainder of under a quarter of a batch joins the one before it,
        because a whole step on a few samples can undo what the stream has gained."""
        size, start = self.options.batch_size, 0
        while start < len(rows):
            end = start + size if 4 * (len(rows) - start - size) >= size else len(rows)
            yield Delivery(rows[start:end])
            start = end
