"""What the conformance checks share: how they fail, and how they compare and look into things."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.engine.undo import copy_of
from ouda_core.interfaces.component import Component
from ouda_core.interfaces.model import Model

ComponentT = TypeVar("ComponentT", bound=Component)


class Fault(AssertionError):
    """A check's verdict, as opposed to an `assert` in the component."""


def require(holds: object, message: str) -> None:
    __tracebackhide__ = True
    if not holds:
        raise Fault(message)


@contextmanager
def explaining(situation: str, advice: str) -> Iterator[None]:
    """Turn a crash into a verdict."""
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        raise Fault(f"{situation}, it fails with {type(error).__name__}: {error}\n{advice}") from error


def rebuilt(component: ComponentT, **changes: Any) -> ComponentT:
    """Another instance with no state, made as the engine makes one."""
    return type(component)(**dict(component.options) | changes)


def described(value: object) -> str:
    if isinstance(value, Tensor | np.ndarray):
        return f"{value.dtype} of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}" if value is not None else "None"


def same(first: Tensor, second: Tensor) -> bool:
    """Exactly equal, where NaN equals NaN."""
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    return torch.equal(first, second) or bool(((first == second) | (first.isnan() & second.isnan())).all())


def first_difference(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> str | None:
    """The first name that only one side has, or whose tensors differ."""
    for key in {**first, **second}:
        if key not in first or key not in second or not same(first[key], second[key]):
            return key.removesuffix(":number")
    return None


def unchanged_by(call: Callable[[], Any], state: Callable[[], Mapping[str, Tensor]], message: str) -> Any:
    """What the call returns. `message` has `{}` for the first tensor of `state` that it changes."""
    before, result = copy_of(state()), call()
    key = first_difference(before, state())
    require(key is None, message.format(key))
    return result


def numbers_in(value: object, seen: set[int] | None = None) -> int:
    """How many values an attribute holds, however they are nested. The model is not the component's."""
    seen = set() if seen is None else seen
    if isinstance(value, int | float | str | np.generic):
        return 1
    if id(value) in seen or isinstance(value, Model) or inspect.ismodule(value):
        return 0
    seen.add(id(value))
    if isinstance(value, Tensor | np.ndarray):
        return int(np.prod(value.shape))
    if isinstance(value, Mapping):
        return sum(numbers_in(each, seen) for each in value.values())
    if isinstance(value, list | tuple | set | deque):
        return sum(numbers_in(each, seen) for each in value)
    if callable(value) and not isinstance(value, nn.Module):
        return 0
    return sum(numbers_in(each, seen) for each in getattr(value, "__dict__", {}).values())
