"""ROID's prior correction: https://arxiv.org/abs/2306.00650."""

from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model


class BatchPrior(Memory):
    """Multiplies each probability by its class's smoothed share of the batch's answers."""

    draws = False
    leaves_weights = True

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        if answer.moment == "predict":
            return answer.logits
        shares = answer.logits.softmax(1).mean(0)
        smoothing = max(1 / len(target), 1 / model.classes) / shares.max()
        return answer.logits + (shares + smoothing).log()
