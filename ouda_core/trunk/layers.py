"""The places in a frozen trunk at which a memory may correct the values that pass."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ouda_core.inputs.table import Inputs, Table
from ouda_core.interfaces.model import Layer
from ouda_core.support.isolation import mixed_precision

Visit = Callable[[Layer, Tensor], Tensor]
"""Gets the values at a layer, and returns those that go on."""


def find_layers(trunk: nn.Module, example: Inputs) -> tuple[Layer, ...]:
    """The columns of a vector, then each batch norm that a forward pass calls once, in that order."""
    norms = {
        outlet: norm
        for name, norm in trunk.named_modules()
        if isinstance(norm, _BatchNorm) and norm.running_var is not None and (outlet := _outlet(name, norm))
    }
    calls: list[tuple[str, int]] = []
    with ExitStack() as hooks:
        for name in norms:
            note = partial(lambda name, _, __, output: calls.append((name, output.ndim)), name)
            hooks.enter_context(trunk.get_submodule(name).register_forward_hook(note))
        trunk(example)
    rows = example.measured if isinstance(example, Table) else example
    layers = [Layer(index=0, name="", width=rows.shape[1], spatial=False)] if _is_rows(rows) else []
    times = Counter(name for name, _ in calls)
    for name, axes in (call for call in calls if times[call[0]] == 1):
        mean, variance = _stored_moments(norms[name])
        layers.append(
            Layer(
                index=len(layers), name=name, width=len(mean), spatial=axes > 2, mean=mean, variance=variance
            )
        )
    return tuple(layers)


def _is_rows(example: Tensor) -> bool:
    return example.ndim == 2 and example.is_floating_point() and example.shape[1] > 0


def _outlet(name: str, norm: _BatchNorm) -> str | None:
    """The module that gives the normalised values. timm's layers go on to an activation after `drop`."""
    if type(norm).forward in (_BatchNorm.forward, nn.SyncBatchNorm.forward):
        return name
    return f"{name}.drop" if isinstance(getattr(norm, "drop", None), nn.Module) else None


def _stored_moments(norm: _BatchNorm) -> tuple[Tensor, Tensor]:
    assert norm.running_var is not None
    variance = norm.running_var / (norm.running_var + norm.eps)
    mean = torch.zeros_like(variance) if norm.bias is None else norm.bias.detach()
    return mean, variance if norm.weight is None else variance * norm.weight.detach().square()


class Stops:
    """The trunk, or a folded copy of it, with hooks that stay, since setting them costs more than they do."""

    def __init__(self, trunk: nn.Module, layers: Sequence[Layer], *, autocasts: bool) -> None:
        self._trunk, self._autocasts = trunk, autocasts
        self._columns = None if layers[0].name else layers[0]
        self._visit: Visit | None = None
        self._samples = 0
        self._hooks = [
            trunk.get_submodule(layer.name).register_forward_hook(partial(self._stop, layer))
            for layer in layers
            if layer.name
        ]

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def run(self, visit: Visit, inputs: Tensor) -> Tensor:
        self._visit, self._samples = visit, 0 if torch.compiler.is_exporting() else len(inputs)
        try:
            return self._trunk(visit(self._columns, inputs) if self._columns else inputs)
        finally:
            self._visit = None

    def _stop(self, layer: Layer, _: nn.Module, __: object, output: Tensor) -> Tensor:
        if (visit := self._visit) is None:
            return output
        if not self._autocasts:
            return self._once_each(visit, layer, output)
        with mixed_precision(output.device, wanted=False):
            return self._once_each(visit, layer, output.float()).to(output.dtype)

    def _once_each(self, visit: Visit, layer: Layer, values: Tensor) -> Tensor:
        """A lone sample that went in twice counts once."""
        if self._samples == 1 and values.shape[0] == 2 and torch.allclose(values[0], values[1], 1e-3, 1e-5):
            return torch.cat([visit(layer, values[:1])] * 2)
        return visit(layer, values)
