"""For data whose order is time."""

from collections.abc import Iterator

import numpy as np

from ouda_core import Delivery, Stream, TargetLayout


class Ordered(Stream):
    """Every sample once, in the order of the data set."""

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        return self.in_batches(np.arange(len(target)))
