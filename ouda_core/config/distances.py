"""A discrepancy on samples that has a gradient serves as an aligner."""

from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

import torch
from pydantic import create_model
from torch import Tensor

from ouda_core.interfaces.batches import Embedded, Reference
from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.interfaces.method import Aligner
from ouda_core.support.errors import UserError
from ouda_core.support.isolation import RandomState

_TRIAL_ROWS = _TRIAL_WIDTH = 8


class Distance(Aligner):
    """The discrepancy between the reference's features and the target's."""

    kind: ClassVar[type[Discrepancy]]
    needs_reference = needs_encoder = True

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._discrepancy = self.kind(**{name: each for name, each in self.options if name != "weight"})

    def __reduce__(self) -> tuple[Any, ...]:
        """pickle cannot find a class that was made on the fly."""
        return _made_again, (self.kind, dict(self.options))

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        assert reference is not None
        if min(len(target), len(reference)) < self._discrepancy.min_rows:
            return target.features.new_zeros(())
        return self._between(reference.features, target.features)

    def require_samples_and_gradient(self) -> None:
        if (compared := self._discrepancy.compares) != "samples":
            raise UserError(f"it compares {compared}, but an aligner is given samples")
        with RandomState(0, torch.device("cpu")).active():
            first, second = torch.randn(2, self._discrepancy.min_rows + _TRIAL_ROWS, _TRIAL_WIDTH)
            try:
                self._discrepancy(first.clone(), second.clone())
            except Exception:
                return  # It may need the model's own width, so the first step has to tell.
            with torch.enable_grad(), suppress(RuntimeError):  # As `.numpy()` raises.
                self._between(first, second.requires_grad_() + 1)
                return
        raise self._no_gradient()

    def _between(self, first: Tensor, second: Tensor) -> Tensor:
        value = self._discrepancy(first, second)
        if not isinstance(value, Tensor) or (second.requires_grad and not value.requires_grad):
            raise self._no_gradient()
        return value.reshape(()).to(second)

    def _no_gradient(self) -> UserError:
        return UserError(
            f"{self.kind.__name__} has no gradient: compute it in torch, with no `.item()`, `.detach()` or "
            "NumPy on the way, or list it under `monitor`"
        )


@cache
def as_aligner(kind: type[Discrepancy]) -> type[Distance]:
    """It has the discrepancy's options, and `weight`."""
    weight: Any = Aligner.Options.model_fields["weight"]
    options = create_model("Options", __base__=kind.Options, weight=(weight.annotation, weight))
    # A sweep finds a component's code by its module.
    return type(kind.__name__, (Distance,), {"kind": kind, "Options": options, "__module__": kind.__module__})


def _made_again(kind: type[Discrepancy], options: dict[str, Any]) -> Distance:
    return as_aligner(kind)(**options)
