"""BNM, one of the three new validators of Musgrave, Belongie and Lim."""

from collections.abc import Sequence

import numpy as np

from ouda_core import Candidate, Validator


class NuclearNorm(Validator):
    """The sum of the singular values of the n × k probabilities, divided by √(n · min(n, k)).

    It is 1 when all answers are certain and the classes equally frequent, so unequal classes mislead it.
    """

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        samples, classes = candidates[0].probabilities.shape
        most = (samples * min(samples, classes)) ** 0.5
        return [float(np.linalg.norm(each.probabilities, "nuc")) / most for each in candidates]
