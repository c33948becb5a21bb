"""All that an object holds, saved or not, in a form that can be compared."""

import inspect
import random
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.interfaces.method import REPORTED
from ouda_core.interfaces.model import Layer, Model

_PLAIN = (bool, int, float, complex, str, bytes, np.generic, type(None))
_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
_MODULES_OWN = set(vars(nn.Module())) - {"_parameters", "_buffers", "_modules", "training"}


def held(value: Any, path: str = "self", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each tensor, number, text or generator within, and the attribute that it is in. Not the model's."""
    if isinstance(value, (Tensor, np.ndarray, *_PLAIN, *_GENERATORS)):
        yield path, value
    elif id(value) in above or isinstance(value, Model | Layer | type) or inspect.ismodule(value):
        return
    elif isinstance(value, Mapping | list | tuple | deque | set | frozenset):
        yield path, len(value)
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        for each in value.items() if isinstance(value, Mapping) else items:
            yield from held(each, path, (*above, id(value)))
    elif not inspect.isroutine(value):
        for name, each in getattr(value, "__dict__", {}).items():
            if name not in ("options", REPORTED) and not (
                isinstance(value, nn.Module) and name in _MODULES_OWN
            ):
                yield from held(each, f"{path}.{name}", (*above, id(value)))


def contents(value: Any, path: str = "self") -> dict[str, list[Any]]:
    """A copy of what each attribute holds. One that is None counts as absent."""
    found: dict[str, list[Any]] = {}
    for place, each in held(value, path):
        if each is not None:
            found.setdefault(place, []).append(_comparable(each))
    return found


def differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    return [path for path in {**first, **second} if first.get(path) != second.get(path)]


def _comparable(value: Any) -> Any:
    if isinstance(value, torch.Generator):
        value = value.get_state()
    if isinstance(value, Tensor):
        value = value.detach().to_dense().double().numpy()
    if isinstance(value, np.ndarray):
        return value.shape, value.tolist() if value.dtype == object else value.tobytes()
    if isinstance(value, np.random.RandomState):
        return [_comparable(each) for each in value.get_state()]
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    return value.getstate() if isinstance(value, random.Random) else repr(value)
