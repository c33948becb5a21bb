"""Batch norm folded into the convolution before it, for a network that will not change."""

from contextlib import ExitStack, suppress
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

# Of the largest output: what float32's rounding may add up to in a deep network.
_ROUNDING = 1e-4


def folded(layers: nn.Module, example: Tensor) -> nn.Module:
    """A faster copy, or the layers themselves if there is nothing to fold or the copy answers differently.

    Pairs are found by watching a forward pass, so any network will do, traceable or not.
    """
    if not any(type(layer) is nn.BatchNorm2d for layer in layers.modules()):
        return layers
    # Two samples, because some calls of `view` fail in channels-last only with more than one.
    probe = torch.randn(2, *example.shape[1:], generator=torch.Generator().manual_seed(0)).to(example.device)
    expected, pairs = _watch(layers, probe)
    with suppress(RuntimeError, AttributeError):
        copy = _fold(layers, pairs)
        # A convolution's output may also be used past its batch norm, which only the answer shows.
        if _agree(copy(probe.clone()), expected):
            return copy
        # CUDA's convolutions round to TF32 by default, which parts the two answers as a small fault would.
        # So the CPU decides: a wider tolerance would let that fault through.
        if not probe.is_cpu and _agree(_on_cpu(copy, probe), _on_cpu(layers, probe)):
            return copy
    return layers


def _agree(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).abs().max() <= _ROUNDING * expected.abs().max())


def _on_cpu(layers: nn.Module, probe: Tensor) -> Tensor:
    return deepcopy(layers).cpu()(probe.cpu())


def _fold(layers: nn.Module, pairs: list[tuple[str, str]]) -> nn.Module:
    copy = deepcopy(layers)
    for convolution, norm in pairs:
        fused: Any = fuse_conv_bn_eval(layers.get_submodule(convolution), layers.get_submodule(norm))  # type: ignore[type-var,arg-type]
        copy.set_submodule(convolution, fused)
        copy.set_submodule(norm, nn.Identity())
    for layer in copy.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    return copy


def _watch(layers: nn.Module, probe: Tensor) -> tuple[Tensor, list[tuple[str, str]]]:
    """The output, and the names of each convolution and the batch norm that takes its output directly."""
    names = {layer: name for name, layer in layers.named_modules()}
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls.append((layer, inputs[0] if inputs else output, output))

    with ExitStack() as hooks:
        for layer in names:
            if type(layer) is nn.Conv2d or (type(layer) is nn.BatchNorm2d and layer.running_mean is not None):
                hooks.enter_context(layer.register_forward_hook(note))
        expected = layers(probe.clone())
    called = [layer for layer, _, _ in calls]
    once = [call for call in calls if called.count(call[0]) == 1]
    makers = {id(output): layer for layer, _, output in once if isinstance(layer, nn.Conv2d)}
    pairs = [
        (names[makers[id(taken)]], names[layer])
        for layer, taken, _ in once
        if isinstance(layer, nn.BatchNorm2d) and id(taken) in makers
    ]
    return expected, pairs
