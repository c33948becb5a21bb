"""Weights drawn back to the source model."""

from pydantic import NonNegativeFloat
from torch import Tensor

from ouda_core import Embedded, Memory, Model, Reference
from ouda_plugins.memories.parts.flat import flat


class Pull(Memory):
    """Pulls every adapting weight equally towards its fitted value. Needs no source data, even to fit."""

    class Options(Memory.Options):
        weight: NonNegativeFloat = 0.1
        """Multiplies the penalty, ½ Σ (θ − θ₀)²."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.anchor = flat(model).detach()

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        return (flat(model) - self.anchor).square().sum() / 2
