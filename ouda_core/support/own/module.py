"""Taking a user's module apart at its head, whatever its `forward` looks like."""

import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ouda_core.support.errors import UserError, suggest
from ouda_core.support.own.fields import Fields
from ouda_core.support.own.head import answering_head, has_rivals, limited
from ouda_core.support.own.tokens import Tokens

Packing = Tokens | Fields
"""How a batch that is no single tensor travels as one."""

_USUAL_SIDE = 224


class _HeadReached(BaseException):
    """Carries the features out of the user's `forward`, past whatever follows the head there."""


class _Tap(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        raise _HeadReached(features)


class UpToHead(nn.Module):
    """Runs a module until it would call its head, which is taken out of it."""

    def __init__(self, module: nn.Module, head: str, packing: Packing | None) -> None:
        super().__init__()
        self.module, self.head_name = module, head
        self.channels_last_shape: tuple[int, ...] | None = None
        """Inputs of this shape are passed in the faster layout, and all others in the plain one."""
        self.packing = packing
        self.doubles = False
        """Whether a lone sample goes in twice, because the module treats a batch of one differently."""
        self.mixes_samples = False
        """Whether a sample's features depend on the rest of its batch."""
        self.needs_company = False
        """Whether it also fails on a lone sample, of which doubling would leave nothing."""
        self._code = _code_digest(module)
        module.set_submodule(head, _Tap())

    def forward(self, inputs: Tensor) -> Tensor:
        exporting = torch.compiler.is_exporting()  # Asking for the batch's size would fix it in the graph.
        if self.doubles and not exporting and len(inputs) == 1:
            return self.forward(torch.cat([inputs, inputs]))[:1]
        fast = not exporting and inputs.shape[1:] == self.channels_last_shape
        layout = torch.channels_last if fast else torch.contiguous_format
        try:
            _run(self.module, inputs, self.packing, layout)
        except _HeadReached as reached:
            features = reached.args[0]
            if isinstance(self.packing, Tokens) and features.ndim == 3:
                return self.packing.at_last_token(features, inputs)
            # A bare `squeeze()` also drops the axis of a lone sample.
            return features[None] if features.ndim == 1 and len(inputs) == 1 else features
        raise UserError(
            f"head: the module's `forward` never calls `{self.head_name}`: name the layer it ends in"
        )

    @contextmanager
    def holding(self, head: nn.Module) -> Iterator[nn.Module]:
        """The module with this head in place."""
        self.module.set_submodule(self.head_name, head)
        try:
            yield self.module
        finally:
            self.module.set_submodule(self.head_name, _Tap())

    def extra_repr(self) -> str:
        # Caches are keyed by `repr` and the weights, which an edit of `forward` leaves as they were.
        return f"code={self._code}"


def _run(
    module: nn.Module, inputs: Tensor, packing: Packing | None, layout: Any = torch.contiguous_format
) -> object:
    # A copy, because users' code writes in place.
    return packing.call(module, inputs) if packing else module(inputs.clone(memory_format=layout))


class _Detaching(TorchFunctionMode):
    """Weight norm, pruning and kept activations leave tensors with a history, which `deepcopy` refuses."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def private_copy(module: nn.Module | str) -> nn.Module:
    """A float32 copy on the CPU, of the module or of what the factory `package.module:function` returns."""
    made = _call(module) if isinstance(module, str) else module
    if not isinstance(made, nn.Module) or isinstance(made, torch.jit.ScriptModule):
        raise UserError(f"the model must be a plain `torch.nn.Module`, but is a {type(made).__name__}")
    try:
        with _Detaching():
            copy = deepcopy(made)
    except (TypeError, RuntimeError) as error:
        raise UserError(
            f"the module is adapted in a copy, and `copy.deepcopy` fails on it: {error}"
        ) from error
    return copy.cpu().float().eval()


def _call(factory: str) -> object:
    # The working folder is searched as under `python -m`, which an installed command does not do.
    sys.path.append(folder := str(Path.cwd()))
    try:
        return pkgutil.resolve_name(factory)()
    except Exception as error:
        raise UserError(f"the factory `{factory}` failed: {type(error).__name__}: {error}") from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _find_head(module: nn.Module, name: str | None) -> str:
    """The last linear layer within the named part; the part itself if it has none."""
    layers = dict(module.named_modules())
    if name and name not in layers:
        hint = suggest(name, [each for each, _ in module.named_children()] + _linear_layers(module, "")[-1:])
        raise UserError(f"head: the module has no `{name}`: {hint}")
    if head := [name, *_linear_layers(layers[name or ""], name or "")][-1]:
        return head
    raise UserError("head: name the layer that gives the logits; a lone layer needs an `nn.Sequential`")


def _linear_layers(module: nn.Module, prefix: str) -> list[str]:
    return [name for name, layer in module.named_modules(prefix=prefix) if isinstance(layer, nn.Linear)]


def _likely_shape(module: nn.Module) -> tuple[int, ...]:
    """One input's shape, as the first layer suggests. `take_apart` then tries it."""
    size = getattr(getattr(module, "config", None), "image_size", None) or _USUAL_SIDE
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
    name, shape = _find_head(module, named), tuple(probe.shape[1:])
    try:
        output = _run(module, probe, packing)
    except Exception as error:
        if packing:
            shapes = {key: tuple(each.shape) for key, each in packing.example().items()}
            raise UserError(f"the module fails on a trial batch of the shapes {shapes}: {error}") from error
        raise UserError(
            f"shape: the module fails on inputs of shape {shape}; give the right one: {error}"
        ) from error
    layer = module.get_submodule(name)
    body = UpToHead(module, name, packing)
    try:
        features = body(probe)
        logits = layer(features)
    except (AttributeError, TypeError) as error:
        raise UserError(f"head: the module does more with `{name}` than call it on the features") from error
    if features.ndim != 2 or not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != len(probe):
        raise UserError(f"head: `{name}` must turn one vector for each sample into its logits: name another")
    with body.holding(layer):
        head = answering_head(lambda: _run(module, probe, packing), output, layer, features)
    if head is None:
        raise UserError(
            f"head: the module's output is not what `{name}` gives: name the layer that it ends in"
        )
    if not named and has_rivals(output, features, logits if logits.shape[1] == 1 else head(features)):
        raise UserError(
            f"head: the module has several outputs: name the layer of its classes, such as `{name}`"
        )
    head = head if kept is None else limited(head, kept, features)
    _try_small_batches(body, probe)
    if _takes_channels_last(body, probe, features):
        body.channels_last_shape = shape
    return body, head, head(features).shape[1]


def _try_small_batches(body: UpToHead, probe: Tensor) -> None:
    twice = body(probe[[0, 0]])[:1]
    stranger = probe[1] if body.packing else 2 * probe[1] + 1
    body.mixes_samples = not _agree(body(torch.stack([probe[0], stranger]))[:1], twice)
    try:
        body.doubles = not _agree(body(probe[:1]), twice)
    except Exception:
        body.doubles, body.needs_company = True, body.mixes_samples


def _agree(found: Tensor, wanted: Tensor) -> bool:
    return found.shape == wanted.shape and bool((found - wanted).abs().max() <= 1e-4 * wanted.abs().max())


def _takes_channels_last(body: UpToHead, probe: Tensor, features: Tensor) -> bool:
    """Users' code may call `view`, which that layout can break: in any mode, and in a backward pass too."""
    if probe.ndim != 4 or not any(isinstance(layer, nn.Conv2d) for layer in body.modules()):
        return False
    trial = deepcopy(body).requires_grad_(False)
    trial.channels_last_shape = tuple(probe.shape[1:])
    try:
        agrees = _agree(trial(probe), features)
        with torch.enable_grad():
            trial.train()(probe.clone().requires_grad_()).square().sum().backward()
    except Exception:
        return False
    return agrees


def _code_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for kind in dict.fromkeys(base for layer in module.modules() for base in type(layer).__mro__):
        if not kind.__module__.startswith("torch."):
            with suppress(TypeError, OSError):  # A class that was typed at a prompt has no file.
                digest.update(Path(inspect.getfile(kind)).read_bytes())
    for layer in module.modules():
        settings = [each for each in vars(layer).items() if isinstance(each[1], int | float | str)]
        digest.update(repr(settings).encode())
    return digest.hexdigest()[:16]
