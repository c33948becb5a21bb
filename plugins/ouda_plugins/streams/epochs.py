"""Offline adaptation: the second paper's protocol."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from ouda_core import Delivery, Stream, TargetLayout


class Epochs(Stream):
    """The whole target several times, shuffled anew each time."""

    class Options(Stream.Options):
        epochs: int = Field(default=10, ge=1, le=10_000)
        """Passes over the target."""

    options: Options

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        for _ in range(self.options.epochs):
            yield from self.in_batches(random.permutation(len(target)))
