"""A user's module as far as its head, whatever its `forward` looks like."""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ouda_core.networks.own.fields import Fields
from ouda_core.networks.own.outputs import Form, as_logits
from ouda_core.networks.own.tokens import Tokens
from ouda_core.support.errors import UserError

Packing = Tokens | Fields
"""How a batch that is no tensor of floats travels as one."""

NO_HEAD = "(none)"
"""Stands for the name of a head that could not be found. The module's own logits are then the features."""


class _HeadReached(BaseException):
    """Carries the features out of the user's `forward`, past whatever follows the head there."""


class _Tap(nn.Module):
    def __init__(self, head: nn.Module | None) -> None:
        super().__init__()
        self._answer = None if head is None else head.forward
        self.traced: list[Tensor] = []

    def forward(self, features: Tensor) -> Tensor:
        if not (torch.compiler.is_exporting() and self._answer):
            raise _HeadReached(features)
        # No exception may pass torch's tracer. So the module runs to its end, and the tracer drops the rest.
        self.traced.append(features)
        return self._answer(features)


class UpToHead(nn.Module):
    """Runs a module until it would call its head, which is taken out of it."""

    def __init__(self, module: nn.Module, head: str, packing: Packing | None, form: Form = "logits") -> None:
        """`form` is that of the module's output, which is read only with `NO_HEAD`."""
        super().__init__()
        self.module, self.head_name, self.form = module, head, form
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
        self._put(_Tap(None if head == NO_HEAD else module.get_submodule(head)))

    def forward(self, inputs: Tensor) -> Tensor:
        exporting = torch.compiler.is_exporting()  # Asking for the batch's size would fix it in the graph.
        if self.doubles and not exporting and len(inputs) == 1:
            return self.forward(torch.cat([inputs, inputs]))[:1]
        fast = not exporting and inputs.shape[1:] == self.channels_last_shape
        layout = torch.channels_last if fast else torch.contiguous_format
        try:
            output = run(self.module, inputs, self.packing, layout)
            if exporting and self.head_name != NO_HEAD:
                tap: Any = self.module.get_submodule(self.head_name)
                raise _HeadReached(tap.traced.pop())
        except _HeadReached as reached:
            features = reached.args[0].float()
            if isinstance(self.packing, Tokens) and features.ndim == 3:
                return self.packing.at_last_token(features, inputs)
            # A bare `squeeze()` also drops the axis of a lone sample.
            return features[None] if features.ndim == 1 and len(inputs) == 1 else features
        if self.head_name == NO_HEAD:
            return as_logits(output, len(inputs), self.form)
        raise UserError(
            f"head: the module's `forward` never calls `{self.head_name}`: name the layer it ends in"
        )

    @contextmanager
    def holding(self, head: nn.Module) -> Iterator[nn.Module]:
        """The module with this head in place."""
        self._put(head)
        try:
            yield self.module
        finally:
            self._put(_Tap(head))

    def _put(self, head: nn.Module) -> None:
        if self.head_name != NO_HEAD:
            self.module.set_submodule(self.head_name, head)

    def extra_repr(self) -> str:
        # Caches are keyed by `repr` and the weights, which an edit of `forward` leaves as they were.
        return f"code={self._code}"


def run(
    module: nn.Module, inputs: Tensor, packing: Packing | None, layout: Any = torch.contiguous_format
) -> object:
    # A copy, because users' code writes in place.
    return packing.call(module, inputs) if packing else module(inputs.clone(memory_format=layout))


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
