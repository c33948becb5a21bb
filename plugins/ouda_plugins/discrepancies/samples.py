"""What the discrepancies that compare samples ask of their input."""

import torch
from torch import Tensor

from ouda_core import UserError


def paired(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Two samples of one width, in one floating type of at least 32 bits."""
    for sample in (first, second):
        if not isinstance(sample, Tensor):
            raise UserError(f"a sample must be a tensor, not {type(sample).__name__}: use `torch.as_tensor`")
        if sample.ndim != 2 or 0 in sample.shape:
            raise UserError(
                f"a sample must be rows × columns, with at least one of each, not {tuple(sample.shape)}"
            )
    if first.shape[1] != second.shape[1]:
        raise UserError(f"the samples must have one width, not {first.shape[1]} and {second.shape[1]}")
    dtype = torch.promote_types(torch.promote_types(first.dtype, second.dtype), torch.float32)
    return first.to(dtype), second.to(dtype)
