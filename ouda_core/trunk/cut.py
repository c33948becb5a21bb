"""Cutting a network into the frozen trunk and the model that changes."""

import re
from collections import OrderedDict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from ouda_core.interfaces.dataset import InputSpec
from ouda_core.interfaces.model import Model
from ouda_core.networks.network import ENCODER_PARTS, Network
from ouda_core.support.errors import UserError

_FIRST_PART = {"all": 0, "last-stage": 1, "bottleneck": 2, "norm": 0, "none": 3}
_NORMS = (_NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


@dataclass(frozen=True)
class Cut:
    """What changes, which decides where the trunk ends."""

    scope: str
    head: bool
    statistics: bool
    """Whether batch norm follows the data: within the scope, or everywhere if that is `none`."""


def batch_norms(module: nn.Module, cut: Cut) -> list[_BatchNorm]:
    """The layers whose statistics change, in a module whose children are named like a network's parts."""
    parts = ENCODER_PARTS[_FIRST_PART[cut.scope] % len(ENCODER_PARTS) :] if cut.statistics else ()
    return [
        layer
        for name, part in module.named_children()
        if name in parts
        for layer in part.modules()
        if isinstance(layer, _BatchNorm) and layer.running_mean is not None
    ]


def check_cut(network: Network, cut: Cut, key: str) -> None:
    """Refuse a cut that this network does not have. `key` names the setting that asked for it."""
    if cut.scope == "last-stage" and not list(network.last_stage.parameters()):
        raise UserError(f"{key}: this backbone has no last stage to cut at: use `bottleneck` or `all`")
    if cut.scope != "none" and not _changing(network, cut):
        kinds = _norm_kinds(network.as_module()) if cut.scope == "norm" else ""
        if kinds:
            raise UserError(
                f"{key}: the backbone's normalisation layers ({kinds}) have no scale or shift that "
                "`norm` can adapt: choose another part"
            )
        what = "normalisation layers" if cut.scope == "norm" else "weights"
        raise UserError(f"{key}: the backbone has no {what} within `{cut.scope}`: choose another part")


def lack_of_statistics(network: Network, cut: Cut) -> str:
    """Why `batch_norms` finds none."""
    whole = network.as_module()
    norms = [layer for layer in whole.modules() if isinstance(layer, _BatchNorm)]
    if any(layer.running_mean is not None for layer in norms):
        return f"the network's batch norm lies outside `{cut.scope}`"
    if norms:
        return "the network's batch norm keeps no statistics, and uses each batch's already"
    if kinds := _norm_kinds(whole):
        return f"the network's normalisation layers ({kinds}) are no batch norm that can follow the data"
    return "the network has no batch norm"


def _norm_kinds(module: nn.Module) -> str:
    """By name, so that classes such as `FrozenBatchNorm2d` count."""
    names = {type(layer).__name__ for layer in module.modules()}
    return ", ".join(sorted(name for name in names if re.search("Norm(?![a-z])", name)))


def split(
    network: Network,
    cut: Cut,
    inputs: InputSpec,
    device: torch.device,
    *,
    autocast: bool = False,
    watch: AbstractContextManager[object] | None = None,
) -> tuple[nn.Sequential, Model]:
    """Mark the weights that change, and end the trunk before the first part that does.

    The one trial pass is made within `watch`.
    """
    whole = network.as_module().to(device).eval().requires_grad_(False)
    for weight in _changing(network, cut):
        weight.requires_grad_(True)
    network.head.requires_grad_(cut.head)
    moving = set(batch_norms(whole, cut))
    parts = [(name, getattr(network, name)) for name in ENCODER_PARTS]
    changes = [
        any(weight.requires_grad for weight in part.parameters()) or not moving.isdisjoint(part.modules())
        for _, part in parts
    ]
    end = [*changes[:-1], True].index(True)
    trunk, encoder = nn.Sequential(OrderedDict(parts[:end])), nn.Sequential(OrderedDict(parts[end:]))
    with watch or nullcontext():
        features = encoder(trunk(network.placed(network.trial_batch(inputs), device)))
        classes = network.head(features).shape[1]
    model = Model(
        encoder, network.head, classes=classes, width=features.shape[1], device=device, autocast=autocast
    )
    model.preprocessing = network.preprocessing
    return trunk, model.eval()


def _changing(network: Network, cut: Cut) -> list[nn.Parameter]:
    layers = [getattr(network, name) for name in ENCODER_PARTS[_FIRST_PART[cut.scope] :]]
    if cut.scope == "norm":
        layers = [layer for part in layers for layer in part.modules() if isinstance(layer, _NORMS)]
    return [weight for layer in layers for weight in layer.parameters()]
