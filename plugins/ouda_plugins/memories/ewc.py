"""Elastic weight consolidation: the quadratic penalty of https://arxiv.org/abs/1612.00796."""

from collections.abc import Iterable

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from ouda_core import Answer, Embedded, Memory, Model, Reference
from ouda_plugins.memories.parts.flat import flat


class Ewc(Memory):
    """Holds each weight near its fitted value, the more firmly the more the source depends on it."""

    class Options(Memory.Options):
        weight: NonNegativeFloat = 10.0
        """Multiplies the penalty, ½ Σ F (θ − θ₀)²."""
        samples: PositiveInt = 1000
        """About how many source samples the Fisher information is averaged over."""
        online: bool = False
        """After each step, move the anchor to the current weights and mix the batch's Fisher in."""
        decay: float = Field(default=0.95, ge=0, le=1)
        """With `online`, the share of the old Fisher that each step keeps."""

    options: Options
    leaves_weights = True

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        share = self.options.samples / sum(len(batch) for batch in source)
        self.anchor = flat(model).detach()
        self.fisher = torch.zeros_like(self.anchor)
        used = 0
        for batch in source:
            assert batch.trunk is not None
            chosen = torch.rand(len(batch), device=model.device) < share
            self.fisher += _squared_gradients(model, batch.trunk[chosen], batch.logits[chosen])
            used += int(chosen.sum())
        self.fisher /= max(used, 1)

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        weights = list(model.adapting().values())
        sizes = [weight.numel() for weight in weights]
        terms = (
            torch.dot(fisher, (weight.flatten() - anchor).square())
            for weight, anchor, fisher in zip(
                weights, self.anchor.split(sizes), self.fisher.split(sizes), strict=True
            )
        )
        return torch.stack(list(terms)).sum() / 2

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        if self.options.online:
            fresh = _squared_gradients(model, target.trunk, target.logits) / len(target)
            self.fisher = fresh.lerp(self.fisher, self.options.decay)
            self.anchor = flat(model).detach()


def _squared_gradients(model: Model, trunk: Tensor, logits: Tensor) -> Tensor:
    """Summed over samples, each with a label drawn from the model: the Fisher, not its empirical cousin."""
    weights = list(model.adapting().values())
    totals = [torch.zeros_like(weight) for weight in weights]
    if weights and len(trunk):
        for sample, label in zip(trunk, torch.multinomial(logits.softmax(1), 1), strict=True):
            with torch.enable_grad():
                loss = cross_entropy(model.embed(sample[None]).logits, label)
                gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
            for total, gradient in zip(totals, gradients, strict=True):
                total.addcmul_(gradient, gradient)
    return flat(model, totals)
