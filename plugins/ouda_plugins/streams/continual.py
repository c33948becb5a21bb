"""Several targets in turn."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from ouda_core import Delivery, Stream, TargetLayout


class Continual(Stream):
    """Each target of the config's list in turn. The method is not told when the target changes."""

    class Options(Stream.Options):
        rounds: int = Field(default=1, ge=1, le=10_000)
        """How often the whole list is visited."""
        reset: bool = False
        """Return to the fitted model at each change of target."""
        shuffle: bool = True
        """False delivers each target in the order of its data."""

    options: Options

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        for visit, domain in enumerate(np.tile(np.unique(target.domains), self.options.rounds)):
            rows = np.flatnonzero(target.domains == domain)
            batches = self.in_batches(random.permutation(rows) if self.options.shuffle else rows)
            yield Delivery(next(batches).rows, reset=self.options.reset and visit > 0)
            yield from batches
