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


def unchanging_keys(owner: "Stateful", prefix: str = "") -> Iterator[str]:
    yield from (prefix + name for name in owner.unchanging)
    for name, value in owner._attributes().items():
        if isinstance(value, Stateful):
            yield from unchanging_keys(value, f"{prefix}{name}.")


def moved(state: Mapping[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    """The state on a device. Plain numbers stay where they are, and so keep all their digits."""
    return {key: value if key.endswith(_NUMBER) else _moved(value, device) for key, value in state.items()}


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    try:
        return tensor.to(device)
    except TypeError:  # Apple's mps has no float64.
        return tensor.float().to(device)


Values = dict[str, Tensor | int | float]
"""A state whose numbers are still plain, which is several times quicker to take."""


def values_of(owner: "Stateful", prefix: str, found: Values) -> Values:
    """Add the owner's state to `found`, each name behind `prefix`."""
    if type(owner).state is Stateful.state:
        return _own_values(owner, prefix, found)
    found.update((prefix + key, value) for key, value in owner.state().items())
    return found


def _own_values(owner: "Stateful", prefix: str, found: Values) -> Values:
    for name, value in vars(owner).items():
        if value is None or name[0] == "_":
            continue
        if isinstance(value, int | float):
            found[prefix + name + _NUMBER] = value
        elif isinstance(value, Tensor):
            found[prefix + name] = value
        elif isinstance(value, nn.Module):
            found.update(under(prefix + name, value.state_dict(keep_vars=True)))
        elif isinstance(value, Stateful):
            values_of(value, f"{prefix}{name}.", found)
    return found


def as_tensors(values: Values) -> dict[str, Tensor]:
    return {
        key: value
        if isinstance(value, Tensor)
        else torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
        for key, value in values.items()
    }


class Stateful:
    """Every attribute that is a tensor, a number, a module or another `Stateful` is saved.

    A name that starts with an underscore is not: use it for what can be derived again, and
    override `restore` to drop or rebuild it.

    Examples:
        >>> from ouda_core import Stateful
        >>> class Counter(Stateful):
        ...     def __init__(self):
        ...         self.seen = 0
        >>> first, second = Counter(), Counter()
        >>> first.seen = 7
        >>> second.restore(first.state())
        >>> second.seen
        7
    """

    unchanging: tuple[str, ...] = ()
    """Tensors that nothing changes after `consolidate`. Forks share them, and no step copies them."""

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def state(self) -> dict[str, Tensor]:
        """The state by name. The tensors are the live ones, not copies."""
        return as_tensors(_own_values(self, "", {}))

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
                setattr(self, key, saved.detach() if key in self.unchanging else saved.detach().clone())

    def parameters(self) -> Iterator[nn.Parameter]:
        """The parameters that descend together with the model's."""
        for value in self._attributes().values():
            if isinstance(value, nn.Module | Stateful):
                yield from (weight for weight in value.parameters() if weight.requires_grad)
            elif isinstance(value, nn.Parameter) and value.requires_grad:
                yield value
