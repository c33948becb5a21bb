"""Work on a large batch, a few thousand samples at a time."""

from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor

# What is computed on the way then stays in the cache, and needs no fresh pages from the system.
_NUMBERS = 2**19


def in_pieces(compute: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """`compute(*batches)`, which must treat each row on its own."""
    size = max(1, _NUMBERS // max(each.shape[1] for each in batches))
    if torch.compiler.is_exporting() or not batches[0].is_cpu or len(batches[0]) <= 2 * size:
        return compute(*batches)
    results = (compute(*pieces) for pieces in zip(*(each.split(size) for each in batches), strict=True))
    first = next(results)
    whole = first.new_empty(len(batches[0]), *first.shape[1:])
    for place, result in zip(whole.split(size), chain([first], results), strict=True):
        place.copy_(result)
    return whole
