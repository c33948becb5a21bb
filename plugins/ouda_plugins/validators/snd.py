"""Soft neighbourhood density: https://arxiv.org/abs/2108.10860"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field
from scipy.special import entr, softmax

from ouda_core import Candidate, Validator


class Snd(Validator):
    """The entropy of each sample's similarity to the others, by the cosine of their probabilities.

    It is high where answers form dense groups, and highest where all samples get one answer.
    """

    class Options(Validator.Options):
        temperature: float = Field(default=0.05, ge=1e-6)
        """The lower, the closer a sample must be to count as a neighbour."""

    options: Options

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        return [self._density(each.probabilities) for each in candidates]

    def _density(self, probabilities: np.ndarray) -> float:
        if len(probabilities) < 2:
            return 0.0
        directions = probabilities / np.linalg.norm(probabilities, axis=1, keepdims=True)
        similarity = directions @ directions.T / self.options.temperature
        np.fill_diagonal(similarity, -np.inf)
        return float(entr(softmax(similarity, axis=1)).sum(1).mean())
