"""LAME's Laplacian-adjusted maximum likelihood: https://arxiv.org/abs/2201.05718."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from ouda_core import Answer, Embedded, Memory, Model

_MOST_ROUNDS, _SETTLED = 100, 1e-6


class Laplacian(Memory):
    """Makes the answers of a batch agree with those of their neighbours among its features."""

    class Options(Memory.Options):
        affinity: Literal["knn", "rbf", "linear"] = "rbf"
        """Between unit features: 1 for the nearest neighbours, a Gaussian of the distance, or the cosine."""
        neighbours: PositiveInt = 5
        """k. For `rbf`, the Gaussian's width is the mean distance to the k-th sample, itself included."""

    options: Options
    draws = False
    leaves_weights = True

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        if answer.moment == "predict" or len(target) == 1:
            return answer.logits
        affinity, own = self._affinity(normalize(target.features)), answer.logits.log_softmax(1)
        logits = own
        for _ in range(_MOST_ROUNDS):
            before = logits.softmax(1)
            logits = own + affinity @ before
            if (logits.softmax(1) - before).abs().max() < _SETTLED:
                break
        return logits

    def _affinity(self, units: Tensor) -> Tensor:
        cosines = units @ units.T
        if self.options.affinity == "linear":
            return cosines
        distances = (2 - 2 * cosines).clamp_min(0).sqrt()
        if self.options.affinity == "rbf":
            distances.fill_diagonal_(0)
            width = distances.kthvalue(min(self.options.neighbours, len(units))).values.mean()
            return (-((distances / width.clamp_min(1e-12)) ** 2) / 2).exp()
        others = distances.fill_diagonal_(torch.inf)
        nearest = others.topk(min(self.options.neighbours, len(units) - 1), largest=False)
        return torch.zeros_like(cosines).scatter_(1, nearest.indices, 1.0)
