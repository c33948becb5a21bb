"""The default validator: `agreement`, with two ways of being misled closed."""

from collections.abc import Sequence

import numpy as np
from pydantic import NonNegativeInt
from sklearn.neighbors import NearestNeighbors

from ouda_core import Candidate, Validator


class Vote(Validator):
    """The share of a candidate's answers that win a vote of all candidates on the sample and its neighbours.

    Answers count and not probabilities, since a rate that is too high makes a model sure. The source
    model holds half of the votes, so a grid that mostly does harm cannot outvote it alone. The neighbours
    decide, and they are found in the source model's features, which no candidate has moved to suit itself.
    So it is cautious: where those features are poor, it picks a setting that changes too little.
    """

    class Options(Validator.Options):
        neighbours: NonNegativeInt = 5
        """The most similar samples, by the cosine of the source model's features, that share in a vote."""

    options: Options

    def scores(self, candidates: Sequence[Candidate]) -> list[float]:
        samples, classes = candidates[0].probabilities.shape
        rows, sources = np.arange(samples), [each for each in candidates if not each.adapted]
        votes = np.zeros((samples, classes), int)
        for each in candidates:
            weight = len(sources) if each.adapted else len(candidates) - len(sources)
            votes[rows, each.probabilities.argmax(1)] += weight
        search = NearestNeighbors(n_neighbors=min(self.options.neighbours + 1, samples), metric="cosine")
        near = [search.fit(each.features).kneighbors(each.features)[1] for each in sources]
        pooled = votes[np.hstack(near)].sum(1)
        wins = pooled == pooled.max(1, keepdims=True)
        return [float(wins[rows, each.probabilities.argmax(1)].mean()) for each in candidates]
