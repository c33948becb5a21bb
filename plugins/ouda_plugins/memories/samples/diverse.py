"""ROID's certainty and diversity weighting: https://arxiv.org/abs/2306.00650."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import cosine_similarity

from ouda_core import Answer, Embedded, Memory, Model
from ouda_plugins.losses import entropies


class Diverse(Memory):
    """Favours samples that are confident and unlike the recent predictions, and drops the most alike."""

    class Options(Memory.Options):
        temperature: PositiveFloat = 1 / 3
        """τ: the lower, the more the weights differ."""
        momentum: float = Field(default=0.9, ge=0, lt=1)
        """β: the share of the average prediction that each step keeps."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.average = torch.full((model.classes,), 1 / model.classes, device=model.device)

    def weigh_samples(self, model: Model, target: Embedded) -> Tensor:
        diversity = _from_zero_to_one(-cosine_similarity(target.logits.softmax(1), self.average[None]))
        certainty = _from_zero_to_one(-entropies(target.logits))
        kept = (diversity >= diversity.mean()).float()
        # A loss is a mean over the samples that count, and the paper's is one over the whole batch.
        return kept * kept.mean() * (diversity * certainty / self.options.temperature).exp()

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        self.average = target.logits.softmax(1).mean(0).lerp(self.average, self.options.momentum)


def _from_zero_to_one(values: Tensor) -> Tensor:
    """All 0 where they are equal, as for a batch of one."""
    return (values - values.min()) / (values.max() - values.min()).clamp_min(1e-12)
