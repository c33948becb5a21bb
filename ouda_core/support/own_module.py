"""Taking a user's module apart at its head, whatever its `forward` looks like."""

import hashlib
import inspect
import pkgutil
import sys
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from ouda_core.support.errors import UserError, suggest

_USUAL_SIDE = 224


class _HeadReached(BaseException):
    """Carries the features out of the user's `forward`, past whatever follows the head there."""


class _Tap(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        raise _HeadReached(features)


class UpToHead(nn.Module):
    """Runs a module until it would call its head, which is taken out of it."""

    def __init__(self, module: nn.Module, head: str) -> None:
        super().__init__()
        self.module, self.head_name = module, head
        self.channels_last_shape: tuple[int, ...] | None = None
        """Inputs of this shape are passed in the faster layout, and all others in the plain one."""
        self._code = _code_digest(module)
        module.set_submodule(head, _Tap())

    def forward(self, inputs: Tensor) -> Tensor:
        fast = inputs.shape[1:] == self.channels_last_shape
        try:
            # A copy, because users' code writes in place.
            self.module(inputs.clone(memory_format=torch.channels_last if fast else torch.contiguous_format))
        except _HeadReached as reached:
            return reached.args[0]
        raise UserError(
            f"head: the module's `forward` never calls `{self.head_name}`: name the layer it ends in"
        )

    def extra_repr(self) -> str:
        # Caches are keyed by `repr` and the weights, which an edit of `forward` leaves as they were.
        return f"code={self._code}"


class TwoLogits(nn.Module):
    """Turns a head with one logit into two, whose softmax is the sigmoid of that logit."""

    def __init__(self, single: nn.Module) -> None:
        super().__init__()
        self.single = single

    def forward(self, features: Tensor) -> Tensor:
        half = self.single(features) / 2
        return torch.cat([-half, half], 1)


def private_copy(module: nn.Module | str) -> nn.Module:
    """A float32 copy on the CPU, of the module or of what the factory `package.module:function` returns."""
    made = _call(module) if isinstance(module, str) else module
    if not isinstance(made, nn.Module) or isinstance(made, torch.jit.ScriptModule):
        raise UserError(f"the model must be a plain `torch.nn.Module`, but is a {type(made).__name__}")
    return deepcopy(made).cpu().float().eval()


def _call(factory: str) -> object:
    # The working folder is searched as under `python -m`, which an installed command does not do.
    sys.path.append(folder := str(Path.cwd()))
    try:
        return pkgutil.resolve_name(factory)()
    except Exception as error:
        raise UserError(f"the factory `{factory}` failed: {type(error).__name__}: {error}") from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def find_head(module: nn.Module, name: str | None) -> str:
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


def likely_shape(module: nn.Module) -> tuple[int, ...]:
    """One input's shape, as the first layer suggests. `take_apart` then tries it."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            return (layer.in_channels, _USUAL_SIDE, _USUAL_SIDE)
        if isinstance(layer, nn.Linear):
            return (layer.in_features,)
    raise UserError("shape: give the shape of one input, such as (3, 224, 224)")


def take_apart(module: nn.Module, name: str, shape: tuple[int, ...]) -> tuple[UpToHead, nn.Module, int]:
    """The body, the head and its number of logits, once they are seen to give the module's own answer."""
    probe = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    try:
        output = module(probe.clone())
    except Exception as error:
        raise UserError(
            f"shape: the module fails on inputs of shape {shape}; give the right one: {error}"
        ) from error
    head = module.get_submodule(name)
    body = UpToHead(module, name)
    try:
        features = body(probe)
        logits = head(features)
    except (AttributeError, TypeError) as error:
        raise UserError(f"head: the module does more with `{name}` than call it on the features") from error
    if features.ndim != 2 or logits.ndim != 2 or len(logits) != len(probe):
        raise UserError(f"head: `{name}` must turn one vector for each sample into its logits: name another")
    if not _is_answer(getattr(output, "logits", output), logits):
        raise UserError(
            f"head: the module's output is not what `{name}` gives: name the layer that it ends in"
        )
    if _takes_channels_last(body, probe, features):
        body.channels_last_shape = shape
    return body, head, logits.shape[1]


def _takes_channels_last(body: UpToHead, probe: Tensor, features: Tensor) -> bool:
    """Users' code may call `view`, which that layout can break: in any mode, and in a backward pass too."""
    if probe.ndim != 4 or not any(isinstance(layer, nn.Conv2d) for layer in body.modules()):
        return False
    trial = deepcopy(body).requires_grad_(False)
    trial.channels_last_shape = tuple(probe.shape[1:])
    try:
        agrees = (trial(probe) - features).abs().max() <= 1e-4 * features.abs().max()
        with torch.enable_grad():
            trial.train()(probe.clone().requires_grad_()).square().sum().backward()
    except Exception:
        return False
    return bool(agrees)


def _is_answer(output: object, logits: Tensor) -> bool:
    """Whether the output is the logits, or their probabilities, plain or as logarithms."""
    if not isinstance(output, Tensor) or output.numel() != logits.numel():
        return False
    forms = [logits.sigmoid()] if logits.shape[1] == 1 else [logits.softmax(1), logits.log_softmax(1)]
    return any(torch.allclose(output.reshape(logits.shape), form, 1e-4, 1e-6) for form in (logits, *forms))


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
