"""Training a wide first layer on few samples, in the space that those samples span.

SGD only adds multiples of the samples to the layer's weights, and decay shrinks all else by one factor.
So descent in a basis of the samples takes the same path, with as many columns as there are samples.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.functional import pad

from ouda_core.interfaces.model import Model
from ouda_core.support.rows import Rows, held


@contextmanager
def within_span(model: Model, samples: Rows) -> Iterator[Rows]:
    """The samples to run SGD on. Where it pays, they and the model's first layer are narrower meanwhile."""
    layer = _first_layer(model.encoder)
    if not _can_narrow(model, layer, samples):
        yield samples
        return
    assert isinstance(layer, nn.Linear)
    whole = layer.weight
    basis, coordinates = torch.linalg.qr(samples.take(np.arange(len(samples))).T)
    start = whole @ basis
    # A last column, of ones in the weights and zeros in the samples, lets the optimiser work out the factor.
    layer.weight = narrow = nn.Parameter(pad(start, (0, 1), value=1))
    try:
        yield held(pad(coordinates.T, (0, 1)).contiguous())
    finally:
        layer.weight = whole
    inside, factor = narrow[:, :-1], narrow[:, -1:]
    whole.copy_(factor * whole + (inside - factor * start) @ basis.T)


def _first_layer(module: nn.Module) -> nn.Module:
    return _first_layer(module[0]) if type(module) is nn.Sequential and len(module) else module


def _can_narrow(model: Model, layer: nn.Module, samples: Rows) -> bool:
    if type(layer) is not nn.Linear or 2 * len(samples) > layer.in_features:
        return False
    uses = sum(weight is layer.weight for _, weight in model.named_parameters(remove_duplicate=False))
    # A hook may read the inputs or compute the weight, as weight normalisation does.
    hooked = any(each._forward_pre_hooks or each._forward_hooks for each in model.modules())
    return (
        uses == 1 and not hooked and layer.weight.requires_grad and samples.take(np.zeros(1, int)).ndim == 2
    )
