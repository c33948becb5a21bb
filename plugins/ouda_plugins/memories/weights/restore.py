"""ROID's weight ensembling (https://arxiv.org/abs/2306.00650), and CoTTA's stochastic restoration."""

import torch
from pydantic import Field

from ouda_core import Answer, Embedded, Memory, Model
from ouda_plugins.memories.parts.flat import flat, write


class Restore(Memory):
    """After each step, takes the adapting weights a little of the way back to the source model's."""

    class Options(Memory.Options):
        share: float = Field(default=0.01, gt=0, le=1)
        """How much of the way."""
        randomly: bool = False
        """Take that share of the weights, drawn at random, all the way back instead."""

    options: Options
    unchanging = ("anchor",)

    def setup(self, model: Model) -> None:
        self.anchor = flat(model).detach()

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        if self.options.randomly:
            write(model, self.anchor.where(torch.rand_like(self.anchor) < self.options.share, flat(model)))
        else:
            write(model, flat(model).lerp(self.anchor, self.options.share))
