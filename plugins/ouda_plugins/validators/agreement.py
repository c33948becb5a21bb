"""EnsV: https://openreview.net/forum?id=rI7kbFTSpr"""

from collections.abc import Sequence

import numpy as np

from ouda_core import Candidate, Validator


class Agreement(Validator):
    """The share of a candidate's answers that the mean of all candidates' probabilities gives too.

    It follows the majority, so it misleads where most of the grid does harm in the same way.
    """

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        together = np.mean([each.probabilities for each in candidates], axis=0).argmax(1)
        return [float(np.mean(each.probabilities.argmax(1) == together)) for each in candidates]
