"""A head's weights, whatever module it is."""

import torch
from torch import Tensor

from ouda_core import Model


def head_weights(model: Model) -> Tensor:
    """Classes × width, found by probing, which is exact for any linear head."""
    probes = torch.eye(model.width, device=model.device)
    return (model.head(probes) - model.head(torch.zeros_like(probes[:1]))).T.detach().contiguous()
