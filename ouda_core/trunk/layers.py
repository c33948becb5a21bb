"""The places in a frozen trunk at which a memory may correct the values that pass."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from functools import partial
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm
from torch.nn.modules.batchnorm import _BatchNorm

from ouda_core.interfaces.model import Layer, Place
from ouda_core.networks.network import Network, Reach
from ouda_core.networks.table import Inputs
from ouda_core.support.isolation import mixed_precision
from ouda_core.trunk.blocks import Block, find_blocks, main_output

Visit = Callable[[Layer, Tensor], Tensor]
"""Gets the values at a layer, and returns those that go on."""

# An input with more channels, or with less than twice as many positions, may be a picture or a sentence.
_MOST_CHANNELS = 64


def find_layers(
    network: Network,
    trunk: nn.Module,
    example: Inputs,
    names: Sequence[str],
    places: Container[Place],
    blocks: Sequence[str] = (),
) -> tuple[Layer, ...]:
    """Those of the kinds in `places`. `names` are the columns', and `blocks` those that a user has named."""
    layers = []
    if "columns" in places and (rows := network.columns(example)) is not None:
        layers.append(
            Layer(index=0, kind="columns", name="", width=rows.shape[1], spatial=False, columns=tuple(names))
        )
    if "norm" in places:
        layers += _batch_norms(network, trunk, example, len(layers))
    if (
        network.prepare
        or not isinstance(example, Tensor)
        or not example.is_floating_point()
        or example.ndim < 3
    ):
        return tuple(layers)
    if "signal" in places and example.ndim == 3:
        channels, positions = sorted(example.shape[1:])
        if channels <= min(_MOST_CHANNELS, positions / 2):
            layers.append(Layer(index=len(layers), kind="signal", name="", width=channels, spatial=True))
    if "picture" in places and example.ndim == 4:
        layers.append(Layer(index=len(layers), kind="picture", name="", width=example.shape[1], spatial=True))
    if "block" in places:
        samples = len(example) * (1 + (network.doubles_lone_samples and len(example) == 1))
        layers += find_blocks(trunk, example, samples, blocks, len(layers))
    return tuple(layers)


def _batch_norms(network: Network, trunk: nn.Module, example: Inputs, start: int) -> list[Layer]:
    """Each that a forward pass calls once."""
    norms = {
        outlet: norm
        for name, norm in trunk.named_modules()
        if isinstance(getattr(norm, "running_var", None), Tensor)
        and (outlet := _outlet(name, norm, network.reach))
    }
    if not norms:
        return []
    calls: list[tuple[str, torch.Size]] = []
    with ExitStack() as hooks:
        for name in norms:
            note = partial(lambda name, _, __, output: calls.append((name, output.shape)), name)
            hooks.enter_context(trunk.get_submodule(name).register_forward_hook(note))
        trunk(example)
    layers = list[Layer]()
    times = Counter(name for name, _ in calls)
    for name, shape in (call for call in calls if times[call[0]] == 1):
        if trunk.get_submodule(name) is norms[name] and not _only_normalises(norms[name], shape):
            continue
        mean, variance = _stored_moments(norms[name])
        spatial = len(shape) > 2 or shape[0] > len(example) * (1 + network.doubles_lone_samples)
        layers.append(
            Layer(
                index=start + len(layers),
                name=name,
                width=len(mean),
                spatial=spatial,
                mean=mean,
                variance=variance,
            )
        )
    return layers


def _outlet(name: str, norm: nn.Module, reach: Reach) -> str | None:
    """The module that gives the normalised values. timm's layers go on to an activation after `drop`."""
    if reach == "columns" or isinstance(norm, torch.jit.ScriptModule):
        return None
    if _is_torchs(norm):
        return name
    if isinstance(getattr(norm, "drop", None), nn.Module) and (
        reach == "all" or isinstance(norm, _BatchNorm)
    ):
        return f"{name}.drop"
    return name if reach == "all" else None


def _is_torchs(norm: nn.Module) -> bool:
    return type(norm).forward in (_BatchNorm.forward, nn.SyncBatchNorm.forward)


def _only_normalises(norm: Any, shape: torch.Size) -> bool:
    """Whether it acts as a batch norm with stored statistics does, whatever its class."""
    if _is_torchs(norm):
        return True
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(norm.running_var.device)
    try:
        statistics = norm.running_mean, norm.running_var, norm.weight, norm.bias
        return torch.allclose(norm(noise.clone()), batch_norm(noise, *statistics, eps=norm.eps), 1e-3, 1e-3)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _stored_moments(norm: Any) -> tuple[Tensor, Tensor]:
    variance = norm.running_var / (norm.running_var + norm.eps)
    mean = torch.zeros_like(variance) if norm.bias is None else norm.bias.detach()
    return mean, variance if norm.weight is None else variance * norm.weight.detach().square()


def reaching(layers: Sequence[Layer], run: Callable[[Sequence[Layer], Visit], Tensor]) -> tuple[Layer, ...]:
    """Only those at the input, unless what is written at the others is seen to reach the trunk's output."""
    columns = tuple(layer for layer in layers if not layer.name)
    if len(columns) == len(layers):
        return columns
    try:  # NaN passes where a small change would not, as through a dead ReLU.
        arrives = (
            run(layers, lambda layer, values: values * torch.nan if layer.name else values).isnan().any()
        )
    except (AssertionError, ValueError):  # The module's own check has met it.
        return tuple(layers)
    return tuple(layers) if arrives else columns


def norm_names(module: nn.Module) -> str:
    """The classes of all that is a batch norm by its name or by its statistics."""
    names = {
        getattr(each, "original_name", type(each).__name__): hasattr(each, "running_var")
        for each in module.modules()
    }
    return ", ".join(sorted(name for name, keeps in names.items() if keeps or "BatchNorm" in name))


def _thread() -> int:
    """The exporter cannot trace the question, and no other thread is at work beside it."""
    return 0 if torch.compiler.is_exporting() else get_ident()


class Stops:
    """The trunk, or a folded copy of it, with hooks that stay, since setting them costs more than they do."""

    def __init__(self, network: Network, trunk: nn.Module, layers: Sequence[Layer]) -> None:
        self._network, self._trunk = network, trunk
        self._input = next((each for each in layers if not each.name), None)
        self._passes: dict[int, tuple[Visit, int]] = {}
        """The visitor and the count of samples, by thread, since forks share the trunk."""
        self._hooks = [
            trunk.get_submodule(layer.name).register_forward_hook(partial(self._stop, layer))
            for layer in layers
            if layer.name
        ]

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def run(self, visit: Visit, inputs: Inputs) -> Tensor:
        self._passes[_thread()] = visit, 0 if torch.compiler.is_exporting() else len(inputs)
        try:
            return self._trunk(self._visited(visit, self._input, inputs) if self._input else inputs)
        finally:
            del self._passes[_thread()]

    def _visited(self, visit: Visit, layer: Layer, inputs: Inputs) -> Inputs:
        if not layer.spatial:
            values = self._network.columns(inputs)
            if values is None or (corrected := visit(layer, values)) is values:
                return inputs
            return self._network.with_columns(inputs, corrected)
        assert isinstance(inputs, Tensor)
        if inputs.shape[1] == layer.width:
            return visit(layer, inputs)
        return visit(layer, inputs.mT).mT if inputs.shape[2] == layer.width else inputs

    def _stop(self, layer: Layer, _: nn.Module, __: object, output: Any) -> Any:
        if not self._passes or _thread() not in self._passes or (values := main_output(output)) is None:
            return output
        visit = partial(self._in_float32, *self._passes[_thread()], layer)
        corrected = layer.visited(visit, values) if isinstance(layer, Block) else visit(values)
        return corrected if values is output else type(output)([corrected, *output[1:]])

    def _in_float32(self, visit: Visit, samples: int, layer: Layer, output: Tensor) -> Tensor:
        if output.dtype == torch.float32 and not torch.is_autocast_enabled(output.device.type):
            return self._once_each(visit, samples, layer, output)
        with mixed_precision(output.device, wanted=False):
            return self._once_each(visit, samples, layer, output.float()).to(output.dtype)

    def _once_each(self, visit: Visit, samples: int, layer: Layer, values: Tensor) -> Tensor:
        """A lone sample that went in twice counts once, and so does one whose frames lie along the batch."""
        if not samples or len(values) == samples or len(values) % samples:
            return visit(layer, values)
        if samples == 1 and self._network.doubles_lone_samples:
            return torch.cat([self._by_sample(visit, samples, layer, values[: len(values) // 2])] * 2)
        return self._by_sample(visit, samples, layer, values)

    def _by_sample(self, visit: Visit, samples: int, layer: Layer, values: Tensor) -> Tensor:
        if len(values) == samples or not layer.spatial:
            return visit(layer, values)
        clips = values.unflatten(0, (samples, -1)).transpose(1, 2)
        corrected = visit(layer, clips)
        return values if corrected is clips else corrected.transpose(1, 2).flatten(0, 1)
