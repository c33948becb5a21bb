"""Weights drawn back to the source model."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from ouda_core import Embedded, Memory, Model, Reference


class Pull(Memory):
    """Pulls every adapting weight equally towards its fitted value. Needs no source data, even to fit."""

    class Options(Memory.Options):
        weight: NonNegativeFloat = 0.1
        """Multiplies the penalty, ½ Σ (θ − θ₀)²."""

    options: Options
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.anchor = _weights(model).detach()

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        return (_weights(model) - self.anchor).square().sum() / 2


def _weights(model: Model) -> Tensor:
    weights = [weight.flatten() for weight in model.adapting().values()]
    return torch.cat(weights or [torch.empty(0, device=model.device)])
