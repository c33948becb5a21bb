"""A head's weights, whatever module it is."""

import torch
from torch import Tensor

from ouda_core import Model

# At once. All of them would take the square of the width.
_PROBES = 256


@torch.no_grad()
def head_weights(model: Model) -> Tensor:
    """Classes × width, found by probing, which is exact for any linear head."""
    probes = torch.zeros(min(_PROBES, model.width), model.width, device=model.device)
    bias = model.head(probes[:1]).clone()
    weights = bias.new_empty(bias.shape[1], model.width)
    for start in range(0, model.width, _PROBES):
        ones = probes.diagonal(start).fill_(1)
        weights[:, start : start + len(ones)] = (model.head(probes[: len(ones)]) - bias).T
        ones.zero_()
    return weights
