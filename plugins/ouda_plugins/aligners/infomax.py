"""Information maximisation."""

import math

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from ouda_core import Embedded, Model
from ouda_plugins.aligners.entropy import mean_entropy
from ouda_plugins.aligners.self_training import SelfTraining


class Infomax(SelfTraining):
    """Makes each prediction confident, and the predictions together spread over the classes."""

    class Options(SelfTraining.Options):
        diversity: NonNegativeFloat = 1.0
        """Weight of the entropy of the mean prediction, which pushes towards even classes."""
        horizon: NonNegativeInt = 0
        """Average that mean over about this many samples, so that it means something for small
        batches. With 0 it is each batch's own."""

    options: Options

    def setup(self, model: Model) -> None:
        super().setup(model)
        self.shares = torch.full((model.classes,), 1 / model.classes, device=model.device)

    def own_loss(self, target: Embedded) -> Tensor:
        mean = target.logits.softmax(1).mean(0)
        kept = math.exp(-len(target) / self.options.horizon) if self.options.horizon else 0.0
        self.shares = mean.detach().lerp(self.shares, kept)
        # With the batch's own shares this has the value and, on the simplex, the gradient of Σ m log m.
        evenness = -(mean * self.shares.clamp_min(1e-12).log()).sum()
        return mean_entropy(target.logits) - self.options.diversity * evenness
