"""The state from before a step, so that a failed step can be undone."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from ouda_core.engine.learner import Learner
from ouda_core.engine.loop import NotFiniteError
from ouda_core.interfaces.state import Values, as_tensors

# Smaller tensors are summed as one, since an operation on each would cost more than its numbers do.
_SMALL = 4096


@contextmanager
def all_or_nothing(learner: Learner) -> Iterator[None]:
    """Put the learner back if the block fails, or leaves it with numbers that are not finite.

    Gradients must be off.
    """
    # Whole copies: `.data`, NumPy, batch norm and fused optimisers write without raising a tensor's version.
    before: Values = {
        key: value.clone() if isinstance(value, Tensor) else value
        for key, value in learner.changing().items()
    }
    try:
        yield
        if not _surely_finite(after := learner.changing()) and spoilt(as_tensors(before), as_tensors(after)):
            raise NotFiniteError("the adapted state was not finite")
    except BaseException:
        learner.restore_changing(before)
        raise


def copy_of(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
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


def _surely_finite(values: Values) -> bool:
    total, alike = 0.0, dict[object, list[Tensor]]()
    for value in values.values():
        if not isinstance(value, Tensor):
            total += value
        elif value.is_floating_point():
            part = value if value.numel() <= _SMALL else value.sum()
            alike.setdefault((part.device, part.dtype), []).append(
                part if part.ndim == 1 else part.reshape(-1)
            )
    return math.isfinite(total + sum(float(torch.cat(parts).sum()) for parts in alike.values()))
