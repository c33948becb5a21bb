"""One class after another."""

from collections.abc import Iterator

import numpy as np

from ouda_core import Delivery, Stream, TargetLayout


class Sorted(Stream):
    """All samples of a class, then all of the next. The classes, and the samples within one, are shuffled."""

    needs_labels = True

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        assert target.labels is not None
        rows = random.permutation(len(target))
        turns = random.permutation(target.labels.max() + 1)
        return self.in_batches(rows[np.argsort(turns[target.labels[rows]], kind="stable")])
