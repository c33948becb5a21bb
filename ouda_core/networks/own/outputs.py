"""The answer within what a user's module returns."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ouda_core.support.errors import UserError

Form = Literal["logits", "softmax", "sigmoid"]
SEVERAL_LABELS = (
    "the module is multi-label: it scores each class on its own, as with a sigmoid. "
    "ouda adapts classifiers that give a sample one class"
)
# Keeps the logit of a probability that has rounded to 0 or 1 finite.
_TINY, _NEAR_ONE = 1e-30, 1e-7


class _LastSigmoid(TorchFunctionMode):
    result: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "") in ("sigmoid", "sigmoid_", "expit"):
            self.result = result
        return result


def tensors_in(output: object) -> Iterator[Tensor]:
    """Those in any nesting of tuples, dicts and records. What is called `logits` stands alone."""
    if isinstance(output, Tensor):
        yield from [output] * output.is_floating_point()
    elif (named := getattr(output, "logits", None)) is not None:
        yield from tensors_in(named)
    elif isinstance(output, Mapping):
        yield from tensors_in(output.get("logits", list(output.values())))
    elif isinstance(output, tuple | list):
        for each in output:
            yield from tensors_in(each)
    elif hasattr(output, "__dict__"):
        yield from tensors_in([each for each in vars(output).values() if isinstance(each, Tensor)])


def form_of(run: Callable[[], object], samples: int) -> Form:
    """Of the one table in the module's output. Refuses a module that gives no single class for a sample."""
    with _LastSigmoid() as sigmoid:
        tables = _tables(output := run(), samples)
    if len(tables) != 1:
        shapes = ", ".join(str(tuple(each.shape)) for each in tensors_in(output)) or "no floats"
        raise UserError(
            f"the module must return one row of scores for each sample, but for {samples} it gives {shapes}. "
            "If it has several outputs, name the `head` or return only that of its classes"
        )
    (table,) = tables
    if sigmoid.result is not None and torch.equal(sigmoid.result.float().flatten(), table.flatten()):
        if table.shape[1] > 1:
            raise UserError(SEVERAL_LABELS)
        return "sigmoid"
    sums_to_one = table.shape[1] > 1 and torch.allclose(table.sum(1), torch.ones(samples), atol=1e-2)
    return "softmax" if sums_to_one and (table >= 0).all() else "logits"


def as_logits(output: object, samples: int, form: Form) -> Tensor:
    table = _tables(output, samples)[0]
    if form == "sigmoid":
        return table.logit(_NEAR_ONE)
    return table.clamp_min(_TINY).log() if form == "softmax" else table


def _tables(output: object, samples: int) -> list[Tensor]:
    """The tensors with one row for each sample, apart from axes of length 1."""
    return [
        each.reshape(samples, -1).float()
        for each in tensors_in(output)
        if (each.shape[:1] == (samples,) or samples == 1) and sum(size != 1 for size in each.shape[1:]) <= 1
    ]
