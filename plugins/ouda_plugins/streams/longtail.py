"""An imbalanced target."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from ouda_core import Delivery, Stream, TargetLayout


class Longtail(Stream):
    """A shuffled part of the target, whose classes shrink geometrically in a random order."""

    class Options(Stream.Options):
        ratio: float = Field(default=20.0, ge=1)
        """The first class keeps all its samples, and the last one in this many (at least one)."""
        missing: float = Field(default=0.0, ge=0, lt=1)
        """The share of the classes that are left out altogether."""

    options: Options
    needs_labels = True

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        assert target.labels is not None
        classes = random.permutation(np.unique(target.labels))
        classes = classes[: max(1, round(len(classes) * (1 - self.options.missing)))]
        kept = []
        for label, share in zip(classes, np.geomspace(1, 1 / self.options.ratio, len(classes)), strict=True):
            members = random.permutation(np.flatnonzero(target.labels == label))
            kept.append(members[: max(1, round(share * len(members)))])
        return self.in_batches(random.permutation(np.concatenate(kept)))
