"""A plain copy of a user's module, under the user's own names for its weights."""

import inspect
import pkgutil
import sys
from copy import deepcopy
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ouda_core.support.errors import UserError


class _Forwarding(nn.Module):
    """Stands for a compiler's wrapper, which would skip hooks, or for one that spreads a batch over GPUs."""

    def __init__(self, name: str, inner: nn.Module) -> None:
        super().__init__()
        self.add_module(name, inner)

    def forward(self, *arguments: Any, **named: Any) -> Any:
        return next(self.children())(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        children = vars(self).get("_modules", {})
        if name in children or name.startswith("_") or not children:
            return super().__getattr__(name)
        return getattr(next(self.children()), name)


class _Detaching(TorchFunctionMode):
    """Weight norm, pruning and kept activations leave tensors with a history, which `deepcopy` refuses."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def private_copy(module: nn.Module | str) -> nn.Module:
    """A float32 copy on the CPU, of the module or of what the factory `package.module:function` returns."""
    made = call_factory(module) if isinstance(module, str) else module
    if not isinstance(made, nn.Module) or isinstance(made, torch.jit.ScriptModule):
        raise UserError(f"the model must be a plain `torch.nn.Module`, but is a {type(made).__name__}")
    try:
        with _Detaching():
            memo: dict[int, Any] = {}
            for layer in reversed(list(made.modules())):
                if name := _wrapped_name(layer):
                    memo[id(layer)] = _Forwarding(name, deepcopy(layer.get_submodule(name), memo))
            copy = deepcopy(made, memo)
    except (TypeError, RuntimeError) as error:
        raise UserError(
            f"the module is adapted in a copy, and `copy.deepcopy` fails on it: {error}"
        ) from error
    for layer in copy.modules():
        _make_plain(layer)
    copy.cpu().float().eval()  # Its own `train` may return nothing.
    return copy


def _wrapped_name(layer: nn.Module) -> str | None:
    if isinstance(layer, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return "module"
    return "_orig_mod" if "_orig_mod" in dict(layer.named_children()) else None


def _make_plain(layer: nn.Module) -> None:
    """Undo `torch.compile` of its `forward`, and a `train` that is the user's training loop."""
    if written := getattr(layer.forward, "_torchdynamo_orig_callable", None):
        vars(layer)["forward"] = MethodType(getattr(written, "__func__", written), layer)
    if list(inspect.signature(layer.train).parameters)[:1] not in (["mode"], ["args"]):
        vars(layer)["train"] = MethodType(nn.Module.train, layer)


def innermost(module: nn.Module) -> nn.Module:
    """The module whose arguments and config count: the one inside wrappers that only pass them on."""
    kinds = {each.kind for each in inspect.signature(module.forward).parameters.values()}
    passes_on = kinds <= {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
    children = list(module.children())
    return innermost(children[0]) if len(children) == 1 and (passes_on or _wrapped_name(module)) else module


def arguments_of(module: nn.Module) -> list[str]:
    return list(inspect.signature(innermost(module).forward).parameters)


def config_of(module: nn.Module, key: str) -> Any:
    """A value of its Hugging Face config, or None."""
    return getattr(getattr(innermost(module), "config", None), key, None)


def call_factory(factory: str) -> object:
    # The working folder is searched as under `python -m`, which an installed command does not do.
    sys.path.append(folder := str(Path.cwd()))
    try:
        return pkgutil.resolve_name(factory)()
    except Exception as error:
        raise UserError(f"the factory `{factory}` failed: {type(error).__name__}: {error}") from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
