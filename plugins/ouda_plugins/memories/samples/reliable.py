"""The filter of EATA (Eq. 3 of https://arxiv.org/abs/2204.02610) and SAR (Eq. 2 of arXiv 2302.12400)."""

import math

from pydantic import Field
from torch import Tensor

from ouda_core import Embedded, Memory, Model
from ouda_plugins.losses import entropies


class Reliable(Memory):
    """Lets only confident samples into the losses."""

    class Options(Memory.Options):
        margin: float = Field(default=0.4, gt=0, le=1)
        """A sample counts if its entropy H is below E₀, which is this share of the highest possible."""
        graded: bool = False
        """Also weight each by exp(E₀ − H)."""

    options: Options
    draws = False
    leaves_weights = True

    def weigh_samples(self, model: Model, target: Embedded) -> Tensor:
        room = self.options.margin * math.log(model.classes) - entropies(target.logits)
        return (room > 0) * room.exp() if self.options.graded else (room > 0).float()
