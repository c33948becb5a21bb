"""The minimum class confusion loss of https://arxiv.org/abs/1912.03699."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from ouda_core import Aligner, Embedded, Reference


class Mcc(Aligner):
    """Lowers how much the target's predictions share between different classes. Needs no reference."""

    class Options(Aligner.Options):
        temperature: PositiveFloat = 2.5
        """Softens the predictions."""

    options: Options
    draws = False

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        probabilities = (target.logits / self.options.temperature).softmax(1)
        weights = 1 + (-torch.special.entr(probabilities.detach()).sum(1)).exp()
        confusion = (probabilities * (weights / weights.mean())[:, None]).T @ probabilities
        return 1 - (confusion.diagonal() / confusion.sum(1).clamp_min(1e-12)).mean()
