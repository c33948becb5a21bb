"""A dict of tensors of fixed shapes as one tensor, samples × 1 × numbers, and back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.networks.own.copying import arguments_of
from ouda_core.support.errors import UserError

Kind = Literal["float32", "int64", "bool"]
# Beyond it, float32 skips whole numbers.
_LARGEST_WHOLE = 2**24


def by_name(batch: Any) -> Any:
    """A list of dicts, one for each sample, as a dict of lists. Any other batch stays as it is."""
    if isinstance(batch, Sequence) and batch and all(isinstance(each, Mapping) for each in batch):
        return {name: [each.get(name) for each in batch] for name in batch[0]}
    return batch


@dataclass(frozen=True)
class Fields:
    layout: dict[str, tuple[tuple[int, ...], Kind]]
    """The shape and the type of one sample's value, by name."""

    @classmethod
    def of(cls, module: nn.Module, batch: Mapping[str, Any]) -> "Fields":
        """The entries that `forward` names or, if it names none and so takes the dict, all numbers."""
        named = [name for name in arguments_of(module) if name in batch]
        tensors = {name: _tensor(batch[name]) for name in named or batch}
        return cls(
            {name: (tuple(each.shape[1:]), _kind(each)) for name, each in tensors.items() if each is not None}
        )

    def example(self) -> dict[str, Tensor]:
        """Three samples. Whole numbers may be indices, and 0 is the only safe one."""
        random = torch.Generator().manual_seed(0)
        return {
            name: torch.randn(3, *shape, generator=random)
            if kind == "float32"
            else torch.full((3, *shape), kind == "bool")
            for name, (shape, kind) in self.layout.items()
        }

    def pack(self, batch: Any) -> Tensor:
        batch, parts = by_name(batch), list[Tensor]()
        if not isinstance(batch, Mapping) or not set(self.layout) <= set(batch):
            raise UserError(f"the model takes a dict with {', '.join(f'`{name}`' for name in self.layout)}")
        for name, (shape, kind) in self.layout.items():
            values = _tensor(batch[name])
            if values is None or values.ndim == 0 or values.shape[1:] != shape:
                raise UserError(f"the batch's `{name}` must be numbers, of shape {shape} for each sample")
            if parts and len(values) != len(parts[0]):
                raise UserError(f"the batch's `{name}` has {len(values)} samples, and not {len(parts[0])}")
            values = values.float().reshape(len(values), 1, math.prod(shape))
            if not values.isfinite().all():
                raise UserError(f"the batch's `{name}` holds NaN or infinity")
            if kind != "float32" and ((values.frac() != 0) | (values.abs() >= _LARGEST_WHOLE)).any():
                raise UserError(f"the batch's `{name}` must hold whole numbers below {_LARGEST_WHOLE:,}")
            parts.append(values.to(parts[0].device) if parts else values)
        return torch.cat(parts, 2)

    def call(self, module: nn.Module, packed: Tensor) -> object:
        parts = packed.split([math.prod(shape) for shape, _ in self.layout.values()], 2)
        batch = {
            # A copy, because users' code writes in place.
            name: part.reshape(len(packed), *shape).to(getattr(torch, kind), copy=True).contiguous()
            for (name, (shape, kind)), part in zip(self.layout.items(), parts, strict=True)
        }
        return module(**batch) if set(batch) <= set(arguments_of(module)) else module(batch)


def _kind(values: Tensor) -> Kind:
    return "float32" if values.is_floating_point() else "bool" if values.dtype == torch.bool else "int64"


def _tensor(values: Any) -> Tensor | None:
    """None for what is no array of numbers, such as file names."""
    if isinstance(values, Tensor):
        return values.detach()
    try:
        return torch.tensor(
            np.array([each.numpy(force=True) if isinstance(each, Tensor) else each for each in values])
        )
    except (TypeError, ValueError):
        return None
