"""What DANN and CDAN share: a domain discriminator behind a reversed gradient."""

import math
from abc import abstractmethod

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from ouda_core import Aligner, Embedded, Model, Reference


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient is multiplied by −strength."""
    constant = values.detach()
    return constant - strength * (values - constant)


class Adversarial(Aligner):
    class Options(Aligner.Options):
        hidden: PositiveInt = 1024
        """Width of the discriminator's two hidden layers."""
        dropout: float = Field(default=0.5, ge=0, lt=1)
        ramp: NonNegativeInt = 10_000
        """The reversal's strength after n iterations is 2 / (1 + exp(−10 n / ramp)) − 1; with 0 it is 1."""

    options: Options
    needs_reference = True
    needs_encoder = True

    @abstractmethod
    def input_width(self, model: Model) -> int:
        """How many numbers the discriminator reads."""

    @abstractmethod
    def discriminator_input(self, features: Tensor, logits: Tensor) -> Tensor:
        """What it reads."""

    def setup(self, model: Model) -> None:
        hidden, dropout = self.options.hidden, self.options.dropout
        self.iterations = 0
        self.discriminator = nn.Sequential(
            *(nn.Linear(self.input_width(model), hidden), nn.ReLU(), nn.Dropout(dropout)),
            *(nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(dropout)),
            nn.Linear(hidden, 1),
        )

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        assert reference is not None
        self.iterations += 1
        strength = math.tanh(5 * self.iterations / self.options.ramp) if self.options.ramp else 1.0
        features = reverse_gradient(torch.cat([reference.features, target.features]), strength)
        inputs = self.discriminator_input(features, torch.cat([reference.logits, target.logits]))
        on_reference, on_target = self.discriminator(inputs).split([len(reference), len(target)])
        self.report(accuracy=((on_reference > 0).float().mean() + (on_target <= 0).float().mean()) / 2)
        # Each side counts half, so that unequal batches do not tell the discriminator the answer.
        return (softplus(-on_reference).mean() + softplus(on_target).mean()) / 2
