"""Confidence as a score."""

from collections.abc import Sequence

from scipy.special import entr

from ouda_core import Candidate, Validator


class Entropy(Validator):
    """The mean entropy of the answers, negated. A model that is sure and wrong scores well."""

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        return [-float(entr(each.probabilities).sum(1).mean()) for each in candidates]
