"""A second device that is really the CPU, and is as strict as a GPU about what may meet on it.

Meta and fake tensors hold no values, so they cannot follow a component that branches on one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ouda_core.trunk.blocks import tensors_in

DEVICE = torch.device("cpu", 1)
_COPIES = ("copy_", "__setitem__", "_has_compatible_shallow_copy_type")


def is_on_device(tensor: Tensor) -> bool:
    # The mark is on the storage, which views, parameters and `.data` share.
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_second_device", False)


class SecondDevice(TorchFunctionMode):
    """While this is active, tensors that are made on `DEVICE` or moved to it count as being there.

    Without `float64` it refuses that type, as Apple's mps does.
    """

    def __init__(self, *, float64: bool = True) -> None:
        super().__init__()
        self._float64 = float64

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        name = getattr(function, "__name__", "")
        tensors = list(tensors_in([arguments, keywords]))
        there = bool(tensors) and is_on_device(tensors[0])
        if name == "__get__" and there:
            attribute = function.__self__.__name__  # type: ignore[attr-defined]
            if attribute in ("device", "is_cpu"):
                return DEVICE if attribute == "device" else False
        if name in ("numpy", "__array__") and there and not keywords.get("force"):
            raise RuntimeError("a tensor on the model's device is read by NumPy without `.cpu()`")
        if name == "_parse_to":
            return function(*arguments, **keywords)
        target = _target(name, arguments, keywords)
        if target is None and name not in _COPIES:
            target = _meeting_place(name, tensors)
        result = function(*arguments, **keywords)
        if name in ("to", "cpu", "type_as", "as_tensor") and tensors and is_on_device(result) != target:
            result = result.clone()
        for tensor in tensors_in(result) if target else ():
            if tensor.dtype == torch.float64 and not self._float64:
                raise TypeError(f"`{name}` makes a float64 tensor on a device that has no such type")
            tensor.untyped_storage().on_second_device = True  # type: ignore[attr-defined]
        return result


def _target(name: str, arguments: Any, keywords: Any) -> bool | None:
    """Whether the call asks for the second device or for the CPU, if it asks for either."""
    asked = keywords.get("device")
    if name in ("to", "type_as"):
        asked = next((each for each in arguments[1:] if isinstance(each, Tensor | torch.device | str)), asked)
    if name == "cpu":
        return False
    if isinstance(asked, Tensor):
        return is_on_device(asked)
    return None if asked is None else torch.device(asked) == DEVICE


def _meeting_place(name: str, tensors: list[Tensor]) -> bool:
    """A GPU lets a single number of the CPU take part, and takes indices from the CPU."""
    places = [is_on_device(each) for each in tensors]
    if name == "__set__" or (name == "__getitem__" and places[0]):
        return places[0]
    if any(places) and any(each.ndim and not there for each, there in zip(tensors, places, strict=True)):
        raise RuntimeError(f"`{name}` gets tensors of the model's device and of the CPU")
    return any(places)
