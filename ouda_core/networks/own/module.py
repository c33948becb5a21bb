"""Taking a user's module apart at its head, by trying it."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from ouda_core.networks.own.body import NO_HEAD, Packing, UpToHead, run
from ouda_core.networks.own.copying import config_of, innermost
from ouda_core.networks.own.head import TwoLogits, answering_head, has_rivals, limited
from ouda_core.networks.own.outputs import SEVERAL_LABELS, form_of, tensors_in
from ouda_core.support.errors import UserError, suggest

_USUAL_SIDE = 224


class _NotTheHead(UserError):
    """The layer's logits are not the module's answer."""


def _find_head(module: nn.Module, name: str | None) -> str | None:
    """The last linear layer within the named part; the part itself if it has none."""
    layers = dict(module.named_modules())
    inside = next(prefix for prefix, layer in layers.items() if layer is innermost(module))
    name = f"{inside}.{name}" if f"{inside}.{name}" in layers else name
    if name and name not in layers:
        hint = suggest(name, [each for each, _ in module.named_children()] + _linear_layers(module, "")[-1:])
        raise UserError(f"head: the module has no `{name}`: {hint}")
    return [name, *_linear_layers(layers[name or ""], name or "")][-1]


def _linear_layers(module: nn.Module, prefix: str) -> list[str]:
    return [name for name, layer in module.named_modules(prefix=prefix) if isinstance(layer, nn.Linear)]


def _likely_shape(module: nn.Module) -> tuple[int, ...]:
    """One input's shape, as the first layer suggests. `take_apart` then tries it."""
    size = config_of(module, "image_size") or _USUAL_SIDE
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            return (layer.in_channels, *(size if isinstance(size, tuple | list) else (size, size)))
        if isinstance(layer, nn.Linear):
            return (layer.in_features,)
        if isinstance(layer, nn.Conv1d | nn.Conv3d | nn.RNNBase):
            break
    raise UserError("shape: give the shape of one input, such as (3, 224, 224), or (6, 128) for a signal")


def make_probe(module: nn.Module, shape: Sequence[int] | None, packing: Packing | None) -> Tensor:
    """Three inputs to try the module on."""
    if packing:
        return packing.pack(packing.example())
    return torch.randn(3, *(shape or _likely_shape(module)), generator=torch.Generator().manual_seed(0))


def take_apart(
    module: nn.Module, named: str | None, probe: Tensor, packing: Packing | None, kept: Sequence[int] | None
) -> tuple[UpToHead, nn.Module, int]:
    """The body, the head and its number of classes, once they are seen to give the module's own answer."""
    name = None if named == NO_HEAD else _find_head(module, named)
    output, parts = _trial_output(module, probe, packing), None
    try:
        parts = _at_head(module, name, probe, packing, output, is_guess=not named) if name else None
    except _NotTheHead:
        if named and name and isinstance(module.get_submodule(name), nn.Linear):
            raise
    body, head = parts or _without_head(module, probe, packing)
    features = body(probe)
    head = head if kept is None else limited(head, kept, features)
    _try_small_batches(body, probe)
    if _takes_channels_last(body, probe, features):
        body.channels_last_shape = tuple(probe.shape[1:])
    return body, head, head(features).shape[1]


def _trial_output(module: nn.Module, probe: Tensor, packing: Packing | None) -> object:
    """Refuses what is no classifier, or gives no steady answer."""
    if (problem := config_of(module, "problem_type")) == "regression":
        raise UserError("the model's config says that it is for regression, and ouda adapts classifiers")
    if problem == "multi_label_classification":
        raise UserError(SEVERAL_LABELS)
    try:
        output, again = (run(module, probe, packing) for _ in range(2))
    except Exception as error:
        if packing:
            shapes = {key: tuple(each.shape) for key, each in packing.example().items()}
            raise UserError(f"the module fails on a trial batch of the shapes {shapes}: {error}") from error
        shape = tuple(probe.shape[1:])
        raise UserError(
            f"shape: the module fails on inputs of shape {shape}; give the right one: {error}"
        ) from error
    steady = list(map(partial(torch.allclose, rtol=1e-4, atol=1e-6), tensors_in(output), tensors_in(again)))
    if steady and not any(steady):
        raise UserError(
            "the module answers one input differently each time, even in eval mode, or with NaN. "
            "Switch off what is random in it, such as dropout that ignores `self.training`"
        )
    return output


def _at_head(
    module: nn.Module, name: str, probe: Tensor, packing: Packing | None, output: object, *, is_guess: bool
) -> tuple[UpToHead, nn.Module]:
    layer, body = module.get_submodule(name), UpToHead(module, name, packing)
    way_out = "name the layer that it ends in, or leave `head` out"
    try:
        try:
            logits = layer(features := body(probe))
        except Exception as error:
            raise _NotTheHead(
                f"head: the module does not just call `{name}` on the features: {way_out}"
            ) from error
        if features.ndim != 2 or getattr(logits, "ndim", 0) != 2 or len(logits) != len(probe):
            raise _NotTheHead(
                f"head: `{name}` must turn one vector for each sample into its logits: {way_out}"
            )
        with body.holding(layer):
            head = answering_head(partial(run, module, probe, packing), output, layer, features)
        if head is None:
            raise _NotTheHead(f"head: the module's output is not what `{name}` gives: {way_out}")
    except _NotTheHead:
        module.set_submodule(name, layer)
        raise
    own = head.single if isinstance(head, TwoLogits) else head
    if is_guess and has_rivals(output, features, own(features)):
        raise UserError(
            f"head: the module has several outputs: name the layer of its classes, such as `{name}`"
        )
    return body, head


def _without_head(module: nn.Module, probe: Tensor, packing: Packing | None) -> tuple[UpToHead, nn.Module]:
    body = UpToHead(module, NO_HEAD, packing, form_of(partial(run, module, probe, packing), len(probe)))
    return body, nn.Identity() if body(probe).shape[1] > 1 else TwoLogits(nn.Identity())


def takes_waveforms(body: UpToHead, probe: Tensor) -> bool:
    """Whether its vectors are signals of any length, and no table's rows."""
    if probe.ndim != 2 or not any(
        isinstance(each, nn.Conv1d | nn.Conv2d | nn.RNNBase) for each in body.modules()
    ):
        return False
    try:
        with torch.no_grad():
            return body(torch.cat([probe, probe], 1)).shape == body(probe).shape
    except Exception:
        return False


def _try_small_batches(body: UpToHead, probe: Tensor) -> None:
    twice = body(probe[[0, 0]])[:1]
    stranger = probe[1] if body.packing else 2 * probe[1] + 1
    body.mixes_samples = not _agree(body(torch.stack([probe[0], stranger]))[:1], twice)
    try:
        body.doubles = not _agree(body(probe[:1]), twice)
    except Exception:
        body.doubles, body.needs_company = True, body.mixes_samples


def _agree(found: Tensor, wanted: Tensor) -> bool:
    # Under autocast the numbers have 8 or 11 bits.
    rounding = (
        3e-2 if any(wanted.equal(wanted.to(each).float()) for each in (torch.bfloat16, torch.half)) else 1e-4
    )
    return found.shape == wanted.shape and bool((found - wanted).abs().max() <= rounding * wanted.abs().max())


def _takes_channels_last(body: UpToHead, probe: Tensor, features: Tensor) -> bool:
    """Users' code may call `view`, which that layout can break: in any mode, and in a backward pass too."""
    if probe.ndim != 4 or not any(isinstance(layer, nn.Conv2d) for layer in body.modules()):
        return False
    trial = deepcopy(body).requires_grad_(False)
    trial.channels_last_shape = tuple(probe.shape[1:])
    try:
        agrees = _agree(trial(probe), features)
        with torch.enable_grad():
            trial.train()
            trial(probe.clone().requires_grad_()).square().sum().backward()
    except Exception:
        return False
    return agrees
