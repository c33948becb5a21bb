"""Classes that come in bursts."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from ouda_core import Delivery, Stream, TargetLayout


class Dirichlet(Stream):
    """Time is cut into slots, and each class is spread over them by shares drawn from a Dirichlet."""

    class Options(Stream.Options):
        alpha: float = Field(default=0.1, ge=1e-3)
        """The smaller, the fewer slots a class appears in."""
        slots: int | None = Field(default=None, ge=1, le=1_000_000)
        """By default as many as there are classes. Within a slot the samples are shuffled."""

    options: Options
    needs_labels = True

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        assert target.labels is not None
        classes = np.unique(target.labels)
        slots = self.options.slots or len(classes)
        slot_of = np.zeros(len(target), int)
        for label in classes:
            members = np.flatnonzero(target.labels == label)
            shares = random.dirichlet(np.full(slots, self.options.alpha))
            slot_of[members] = random.choice(slots, len(members), p=shares)
        rows = random.permutation(len(target))
        return self.in_batches(rows[np.argsort(slot_of[rows], kind="stable")])
