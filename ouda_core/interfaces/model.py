"""The model as components see it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.batches import Embedded
from ouda_core.support.isolation import mixed_precision


@dataclass(frozen=True, kw_only=True, eq=False)
class Layer:
    """A place in the frozen trunk: the columns of a vector, or the output of a batch norm."""

    index: int
    """Its position in `Model.layers`, which is the order of a forward pass."""
    name: str
    """Of the module; empty for the columns."""
    width: int
    """Columns or channels: the values here are samples × width, and any positions after that."""
    spatial: bool
    """Whether each sample has many positions here, as a picture or a signal has."""
    mean: Tensor | None = None
    variance: Tensor | None = None
    """Of each channel in training, as the batch norm's stored statistics imply; None for the columns."""


class Model(nn.Module):
    """The part of the network after the frozen trunk: encoder, then head.

    Parameters that adapt on the stream have `requires_grad`; the others do not.

    Examples:
        >>> import torch
        >>> from ouda_core import Model
        >>> parts = torch.nn.Linear(12, 8), torch.nn.Linear(8, 3)
        >>> model = Model(*parts, classes=3, width=8, device=torch.device("cpu"))
        >>> model.embed(torch.zeros(5, 12)).logits.shape
        torch.Size([5, 3])
    """

    def __init__(
        self,
        encoder: nn.Module,
        head: nn.Module,
        *,
        classes: int,
        width: int,
        device: torch.device,
        autocast: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        """From the output of the frozen layers to the features."""
        self.head = head
        """From the features to the logits."""
        self.classes = classes
        """How many there are."""
        self.width = width
        """Of the features."""
        self.device = device
        """Where a component creates its tensors."""
        self.layers: tuple[Layer, ...] = ()
        """The places in the trunk, listed only for a method that has a memory with `correct_layer`."""
        self.shares = torch.full((classes,), 1 / classes, device=device)
        """Each class's share of the source, from `consolidate` on. Even where there is no source."""
        self.preprocessing: Preprocessing | None = None
        """How a picture became the network's input, if ouda knows."""
        self._autocast = autocast

    def forward(self, trunk: Tensor) -> Embedded:
        # Cached casts would outlive this call inside a caller's context, and go stale at the next descent.
        with mixed_precision(self.device, wanted=self._autocast, cache=False):
            features = self.encoder(trunk).float()
        return Embedded(trunk=trunk, features=features, logits=self.head(features).float())

    def embed(self, trunk: Tensor) -> Embedded:
        """Features and logits for the trunk's output."""
        return self(trunk)

    def adapting(self) -> dict[str, nn.Parameter]:
        """The parameters that change on the stream, by name."""
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
