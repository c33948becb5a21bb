"""The loss of ZeroSiam, Eq. 4 of https://arxiv.org/abs/2509.23183."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from ouda_core import Aligner, Embedded, Model, Reference
from ouda_plugins.losses import entropies, weighted_mean


class Siamese(Aligner):
    """Lowers the entropy behind a linear predictor, and holds that answer near the model's own.

    The predictor takes up what would make all answers alike, and has no part in the answers.
    """

    class Options(Aligner.Options):
        alignment: NonNegativeFloat = 1.0
        """α: the weight of the symmetric KL divergence between the two answers."""

    options: Options

    def setup(self, model: Model) -> None:
        self.predictor = nn.Parameter(torch.eye(model.width, device=model.device))
        self._model = model

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        online = self._model.head(target.features @ self.predictor.T).log_softmax(1)
        fixed = target.logits.detach().log_softmax(1)
        divergences = ((online.exp() - fixed.exp()) * (online - fixed)).sum(1)
        return weighted_mean(entropies(online) + self.options.alignment * divergences, target)
