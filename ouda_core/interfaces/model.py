"""The model as components see it."""

import torch
from torch import Tensor, nn

from ouda_core.interfaces.batches import Embedded


class Model(nn.Module):
    """The part of the network after the frozen trunk: encoder, then head.

    Parameters that adapt on the stream have `requires_grad`; the others do not.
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
        self.head = head
        self.classes = classes
        self.width = width
        self.device = device
        self._autocast = autocast

    def forward(self, trunk: Tensor) -> Embedded:
        # Cached casts would outlive this call inside a caller's context, and go stale at the next descent.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._autocast, cache_enabled=False):
            features = self.encoder(trunk).float()
        return Embedded(trunk=trunk, features=features, logits=self.head(features).float())

    def embed(self, trunk: Tensor) -> Embedded:
        """Features and logits for the trunk's output."""
        return self(trunk)

    def adapting(self) -> dict[str, nn.Parameter]:
        """The parameters that change on the stream, by name."""
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
