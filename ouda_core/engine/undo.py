"""The state from before a step, so that a failed step can be undone."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ouda_core.engine.learner import Learner
from ouda_core.engine.loop import NotFiniteError
from ouda_core.interfaces.state import Values, as_tensors
from ouda_core.support.isolation import RandomState

# Smaller tensors are summed as one, since an operation on each would cost more than its numbers do.
_SMALL = 4096


class Mark(NamedTuple):
    """All of an engine that a step can change."""

    values: Values
    random: RandomState
    steps: int
    waiting: bool
    resting: bool
    """Whether it is for a step in which the method waits, and so leaves out the parts that then rest."""


def copy_of_changing(learner: Learner, *, resting: bool) -> Values:
    """Gradients must be off."""
    # Whole copies: `.data`, NumPy, batch norm and fused optimisers write without raising a tensor's version.
    return {
        key: each.clone() if isinstance(each, Tensor) else each
        for key, each in learner.changing(resting=resting).items()
    }


def require_sound(learner: Learner, mark: Mark) -> None:
    before, after = mark.values, learner.changing(resting=mark.resting)
    if not _surely_finite(after) and (key := spoilt(as_tensors(before), as_tensors(after))):
        owner = learner.owner(key)
        raise NotFiniteError(f"the {f'state of `{owner}`' if owner else 'adapted state'} was not finite")


def copy_of(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor.detach().clone() for key, tensor in state.items()}


def spoilt(before: Mapping[str, Tensor], after: Mapping[str, Tensor]) -> str | None:
    """Where a step has left NaN or an overflow behind, which would spoil every later one."""
    sums = {key: tensor.detach().sum() for key, tensor in after.items() if tensor.is_floating_point()}
    keys = (
        key
        for key, total in sums.items()
        if not math.isfinite(total)
        # A component may use infinity as a value of its own, and start from NaN.
        and (total.isnan() or key.startswith(("model.", "optimizer.")))
        and (key not in before or before[key].sum().isfinite())
    )
    return next(keys, None)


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
