"""Entropy minimisation: the objective of Tent, https://arxiv.org/abs/2006.10726."""

from torch import Tensor

from ouda_core import Embedded
from ouda_plugins.aligners.self_training import SelfTraining
from ouda_plugins.losses import entropies, weighted_mean


class Entropy(SelfTraining):
    """Makes each prediction more confident. Left alone for long, it can collapse onto one class."""

    draws = False

    def own_loss(self, target: Embedded) -> Tensor:
        return weighted_mean(entropies(target.logits), target)
