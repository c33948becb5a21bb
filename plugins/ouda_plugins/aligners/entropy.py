"""Entropy minimisation."""

from torch import Tensor

from ouda_core import Embedded
from ouda_plugins.aligners.self_training import SelfTraining


class Entropy(SelfTraining):
    """Makes each prediction more confident. Left alone for long, it can collapse onto one class."""

    def own_loss(self, target: Embedded) -> Tensor:
        return mean_entropy(target.logits)


def mean_entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
