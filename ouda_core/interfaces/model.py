"""The model as components see it."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.finding import Finding
from ouda_core.support.isolation import mixed_precision

Place = Literal["columns", "norm", "signal", "picture", "block"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Layer:
    """A place in the frozen trunk, at which values can be corrected."""

    index: int
    """Its position in `Model.layers`, which has the kinds as below, each in the order of a forward pass."""
    kind: Place = "norm"
    """A vector's `columns`; the output of a batch `norm`; an input that is a `signal` or a `picture`; or the
    output of a `block`, without its class tokens. A memory is shown those in its `places`."""
    name: str
    """Of the module; empty for the input itself."""
    width: int
    """Columns or channels: the values here are samples × width, and any positions after that."""
    spatial: bool
    """Whether each sample has many positions here, as a picture or a signal has."""
    mean: Tensor | None = None
    """Of each channel in training, as the batch norm's stored statistics imply; None for the columns."""
    columns: tuple[str, ...] = ()
    """The names of the columns, or their positions if they have none."""
    variance: Tensor | None = None
    """Likewise."""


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
        """The places in the trunk that the method's memories ask for."""
        self.shares = torch.full((classes,), 1 / classes, device=device)
        """Each class's share of the source, from `consolidate` on. Even where there is no source."""
        self.preprocessing: Preprocessing | None = None
        """How a picture became the network's input, if ouda knows."""
        self.drift: Finding | None = None
        """How the input up to and with this step's batch compares with the source, where that is measured."""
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
