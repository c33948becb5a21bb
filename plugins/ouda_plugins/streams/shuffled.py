"""The first paper's protocol."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveInt

from ouda_core import Delivery, Stream, TargetLayout


class Shuffled(Stream):
    """Every sample once, in random order."""

    class Options(Stream.Options):
        samples: PositiveInt | None = None
        """Stop after this many."""

    options: Options

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        return self.in_batches(random.permutation(len(target))[: self.options.samples])
