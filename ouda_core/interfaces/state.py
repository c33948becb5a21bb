"""State that lives in attributes, so that a component needs no code to be saved."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

_NUMBER = ":number"


def within(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The entries under `prefix.`, without it."""
    start = f"{prefix}."
    return {key.removeprefix(start): value for key, value in state.items() if key.startswith(start)}


def under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The entries, each behind `prefix.`."""
    return {f"{prefix}.{key}": value for key, value in state.items()}


def moved(state: Mapping[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    """The state on a device. Plain numbers stay where they are, and so keep all their digits."""
    return {key: value if key.endswith(_NUMBER) else _moved(value, device) for key, value in state.items()}


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    try:
        return tensor.to(device)
    except TypeError:  # Apple's mps has no float64.
        return tensor.float().to(device)


class Stateful:
    """Every attribute that is a tensor, a number, a module or another `Stateful` is saved.

    A name that starts with an underscore is not: use it for what can be derived again, and
    override `restore` to drop or rebuild it.
    """

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def state(self) -> dict[str, Tensor]:
        """The state by name. The tensors are the live ones, not copies."""
        state: dict[str, Tensor] = {}
        for name, value in self._attributes().items():
            if isinstance(value, Tensor):
                state[name] = value
            elif isinstance(value, nn.Module):
                state |= under(name, value.state_dict(keep_vars=True))
            elif isinstance(value, Stateful):
                state |= under(name, value.state())
            elif isinstance(value, int | float):
                dtype = torch.float64 if isinstance(value, float) else None
                state[name + _NUMBER] = torch.tensor(value, dtype=dtype)
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Take a copy of what `state` gave. Modules and parameters must exist already."""
        for name, value in self._attributes().items():
            if isinstance(value, nn.Module):
                value.load_state_dict(within(name, state))
            elif isinstance(value, Stateful):
                value.restore(within(name, state))
            elif isinstance(value, Tensor | int | float) and name not in state:
                setattr(self, name, None)
        for key, saved in state.items():
            if key.endswith(_NUMBER) and "." not in key:
                setattr(self, key.removesuffix(_NUMBER), saved.item())
            elif isinstance(current := getattr(self, key, None), nn.Parameter):
                current.detach().copy_(saved)
            elif "." not in key:
                setattr(self, key, saved.detach().clone())

    def parameters(self) -> Iterator[nn.Parameter]:
        """The parameters that descend together with the model's."""
        for value in self._attributes().values():
            if isinstance(value, nn.Module | Stateful):
                yield from (weight for weight in value.parameters() if weight.requires_grad)
            elif isinstance(value, nn.Parameter) and value.requires_grad:
                yield value
