"""DeYO's selection and weighting of samples (Eq. 8 and 10): https://openreview.net/forum?id=9w3iw8wDuE."""

import math

import torch
from pydantic import Field
from torch import Tensor

from ouda_core import Embedded, Memory, Model
from ouda_plugins.losses import entropies


class Jigsaw(Memory):
    """Lets in the pictures whose answer rests on a shape: it weakens when their patches are shuffled."""

    class Options(Memory.Options):
        patches: int = Field(default=4, ge=2, le=64)
        """Along each side."""
        fall: float = Field(default=0.2, ge=-1, lt=1)
        """A picture counts if its likeliest class loses more than this probability (PLPD)."""
        margin: float = Field(default=0.4, gt=0, le=1)
        """Its weight is exp(E₀ − H) + exp(PLPD), where E₀ is this share of the highest entropy."""

    options: Options
    leaves_weights = True
    transforms_pictures = True

    def weigh_samples(self, model: Model, target: Embedded) -> Tensor:
        chances, classes = target.logits.softmax(1).max(1, keepdim=True)
        left = target.again(transform=self._shuffled).logits.softmax(1).gather(1, classes)
        falls = (chances - left)[:, 0]
        sureness = self.options.margin * math.log(model.classes) - entropies(target.logits)
        return (falls > self.options.fall) * (sureness.exp() + falls.exp())

    def _shuffled(self, pictures: Tensor) -> Tensor:
        """Each in an order of its own. Pixels beyond the last whole patch stay."""
        count, result = min(self.options.patches, *pictures.shape[2:]), pictures.clone()
        height, width = (side - side % count for side in pictures.shape[2:])
        grid = result[..., :height, :width].unflatten(3, (count, -1)).unflatten(2, (count, -1))
        grid = grid.permute(0, 2, 4, 1, 3, 5)
        orders = torch.rand(len(pictures), count**2).argsort(1).to(pictures.device)
        rows = torch.arange(len(pictures), device=pictures.device)[:, None]
        grid.copy_(grid.flatten(1, 2)[rows, orders].reshape(grid.shape))
        return result
