"""The state from before a step, so that a failed step can be undone."""

import math
from collections.abc import Mapping

from torch import Tensor


def copy_of(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """All of it: `.data`, NumPy, batch norm and fused optimisers write without raising a tensor's version."""
    return {key: tensor.detach().clone() for key, tensor in state.items()}


def spoilt(before: Mapping[str, Tensor], after: Mapping[str, Tensor]) -> bool:
    """Whether a step has left NaN or an overflow behind, which would spoil every later one."""
    sums = {key: tensor.detach().sum() for key, tensor in after.items() if tensor.is_floating_point()}
    return any(
        # A component may use infinity as a value of its own, and start from NaN.
        (total.isnan() or key.startswith(("model.", "optimizer.")))
        and (key not in before or before[key].sum().isfinite())
        for key, total in sums.items()
        if not math.isfinite(total)
    )
