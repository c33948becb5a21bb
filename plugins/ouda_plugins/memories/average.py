"""A running average of the adapting weights."""

from copy import deepcopy

from pydantic import PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model

# On a young stream the average covers this part of it, so that it does not lag behind.
_RECENT_PART = 0.15


class Average(Memory):
    """Answers with the average of the recent weights, in which the noise of single steps cancels.

    It replaces the head's logits, so list it first.
    """

    class Options(Memory.Options):
        horizon: PositiveInt = 2000
        """The average forgets over at most this many samples."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.slow = deepcopy(model).requires_grad_(False)
        self.samples = 0

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        self.samples += len(target)
        share = min(1.0, len(target) / min(self.options.horizon, _RECENT_PART * self.samples))
        for slow, live in zip(self.slow.state_dict().values(), model.state_dict().values(), strict=True):
            if slow.is_floating_point():
                slow.lerp_(live, share)

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        return self.slow.embed(target.trunk).logits if self.samples else answer.logits
