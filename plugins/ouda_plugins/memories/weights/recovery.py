"""SAR's model recovery scheme: https://arxiv.org/abs/2302.12400."""

import math

from pydantic import Field

from ouda_core import Answer, Embedded, Memory, Model, Notice
from ouda_plugins.losses import entropies
from ouda_plugins.memories.parts.flat import flat, write


class Recovery(Memory):
    """Returns the adapting weights to the source model's when the answers grow suspiciously sure."""

    class Options(Memory.Options):
        floor: float = Field(default=0.029, gt=0, lt=1)
        """The least average entropy, as a share of the highest possible. This is the paper's 0.2 for
        1,000 classes."""
        momentum: float = Field(default=0.9, ge=0, lt=1)
        """The share of the average that each step keeps."""

    options: Options
    draws = False
    unchanging = ("anchor",)

    def setup(self, model: Model) -> None:
        self.anchor = flat(model).detach()
        self.average: float | None = None

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        counted = target.logits if target.weights is None else target.logits[target.weights > 0]
        if not len(counted):
            return None
        now, kept = float(entropies(counted).mean()), self.options.momentum
        self.average = now if self.average is None else kept * self.average + (1 - kept) * now
        if self.average >= self.options.floor * math.log(model.classes):
            return None
        write(model, self.anchor)
        self.average = None
        return Notice("the answers had grown too sure, so the weights were returned to the source model's")
