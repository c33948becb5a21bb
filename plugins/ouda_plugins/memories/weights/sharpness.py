"""Sharpness-aware minimisation, as in Eq. 4 of SAR: https://arxiv.org/abs/2302.12400."""

from collections.abc import Callable

import torch
from pydantic import PositiveFloat

from ouda_core import Memory, Model
from ouda_plugins.memories.parts.flat import flat, write


class Sharpness(Memory):
    """Takes the gradient a little way uphill, so that descent seeks flat minima. It doubles a step's cost."""

    class Options(Memory.Options):
        radius: PositiveFloat = 0.05
        """ρ: how far uphill, as the length of the change of all adapting weights."""

    options: Options
    draws = False
    leaves_weights = True

    def adjust_gradients(self, model: Model, recompute: Callable[[], None]) -> None:
        here, weights = flat(model), model.adapting().values()
        slope = flat(model, (torch.zeros_like(each) if each.grad is None else each.grad for each in weights))
        write(model, here + self.options.radius * slope / slope.norm().clamp_min(1e-12))
        recompute()
        write(model, here)
