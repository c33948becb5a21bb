"""NEO's re-centring of the features: https://openreview.net/forum?id=mVlIKLiizr."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model, decayed


class Centre(Memory):
    """The head sees the features less their mean on the stream. That takes the source's mean to be zero."""

    class Options(Memory.Options):
        horizon: PositiveInt | None = None
        """In samples: forget at this pace, from a start at zero. By default all samples count alike."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.mean = torch.zeros(model.width, device=model.device)
        self.samples = 0

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        self.samples += len(target)
        horizon = self.options.horizon
        share = 1 - decayed(1.0, len(target), horizon) if horizon else len(target) / self.samples
        self.mean = self.mean.lerp(target.features.mean(0), share)

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        return answer.logits + (model.head(target.features - self.mean) - target.logits)
