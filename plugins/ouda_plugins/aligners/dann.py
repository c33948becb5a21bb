"""Domain-adversarial training: the domain loss of https://arxiv.org/abs/1505.07818."""

from torch import Tensor

from ouda_core import Model
from ouda_plugins.aligners.adversarial import Adversarial


class Dann(Adversarial):
    """A discriminator learns to tell target features from the reference's, and the encoder to fool it."""

    def input_width(self, model: Model) -> int:
        return model.width

    def discriminator_input(self, features: Tensor, logits: Tensor) -> Tensor:
        return features
