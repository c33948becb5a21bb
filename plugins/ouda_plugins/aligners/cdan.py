"""Conditional domain-adversarial training: the multilinear map of https://arxiv.org/abs/1705.10667."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from ouda_core import Model
from ouda_plugins.aligners.adversarial import Adversarial


class Cdan(Adversarial):
    """Like `dann`, on the outer product of the features and the predicted probabilities."""

    class Options(Adversarial.Options):
        largest_product: PositiveInt = 4096
        """Above this many features × classes, a randomised map stands in for the outer product."""
        map_width: PositiveInt = 1024
        """Width of the randomised map."""

    options: Options

    def setup(self, model: Model) -> None:
        self._randomised = model.width * model.classes > self.options.largest_product
        if self._randomised:
            self.feature_map = torch.randn(model.width, self.options.map_width, device=model.device)
            self.class_map = torch.randn(model.classes, self.options.map_width, device=model.device)
        super().setup(model)

    def input_width(self, model: Model) -> int:
        return self.options.map_width if self._randomised else model.width * model.classes

    def discriminator_input(self, features: Tensor, logits: Tensor) -> Tensor:
        probabilities = logits.detach().softmax(1)
        if self._randomised:
            return (
                (features @ self.feature_map) * (probabilities @ self.class_map) / self.options.map_width**0.5
            )
        return (probabilities[:, :, None] * features[:, None, :]).flatten(1)
