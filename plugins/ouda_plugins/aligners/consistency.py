"""Consistency under augmentation."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from ouda_core import Embedded
from ouda_plugins.aligners.self_training import SelfTraining


class Consistency(SelfTraining):
    """Teaches augmented views of an image what the model says of the image itself."""

    class Options(SelfTraining.Options):
        views: int = Field(default=1, ge=1, le=64)
        """Augmented views of each image in each iteration."""
        temperature: PositiveFloat = 0.5
        """Below 1 it sharpens the prediction that the views learn from."""

    options: Options

    @property
    def views(self) -> int:  # type: ignore[override]
        return self.options.views

    def own_loss(self, target: Embedded) -> Tensor:
        taught = (target.logits.detach() / self.options.temperature).softmax(1)
        return torch.stack([cross_entropy(view.logits, taught) for view in target.views[: self.views]]).mean()
