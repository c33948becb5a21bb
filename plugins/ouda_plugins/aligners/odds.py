"""The soft likelihood ratio loss of https://arxiv.org/abs/2106.14999, as ROID uses it."""

from pydantic import Field
from torch import Tensor

from ouda_core import Embedded
from ouda_plugins.aligners.self_training import SelfTraining
from ouda_plugins.losses import weighted_mean

# The authors' floor under the odds, whose logarithm is taken.
_LEAST_ODDS = 1e-5


class Odds(SelfTraining):
    """Raises the odds of the likely classes. Unlike entropy's, its pull stays strong on confident samples."""

    class Options(SelfTraining.Options):
        ceiling: float = Field(default=0.99, gt=0, lt=1)
        """A probability above this is pushed no further."""

    options: Options

    def own_loss(self, target: Embedded) -> Tensor:
        chances = target.logits.softmax(1).clamp_max(self.options.ceiling)
        return weighted_mean(-(chances * (chances / (1 - chances) + _LEAST_ODDS).log()).sum(1), target)
