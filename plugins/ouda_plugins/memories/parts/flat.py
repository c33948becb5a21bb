"""The adapting weights as one vector."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ouda_core import Model


def flat(model: Model, tensors: Iterable[Tensor] | None = None) -> Tensor:
    """The weights, or tensors that are shaped like them. Gradients flow through it."""
    pieces = [each.flatten() for each in (model.adapting().values() if tensors is None else tensors)]
    return torch.cat(pieces or [torch.empty(0, device=model.device)])


def by_name(model: Model, vector: Tensor) -> dict[str, Tensor]:
    """The reverse of `flat`."""
    weights = model.adapting()
    pieces = vector.split([each.numel() for each in weights.values()]) if weights else ()
    return {name: piece.view(each.shape) for (name, each), piece in zip(weights.items(), pieces, strict=True)}


def write(model: Model, vector: Tensor) -> None:
    for weight, value in zip(model.adapting().values(), by_name(model, vector).values(), strict=True):
        weight.copy_(value)
