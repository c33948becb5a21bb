"""What a function returns, as log probabilities."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ouda_core.networks.own.outputs import SEVERAL_LABELS
from ouda_core.support.errors import UserError

Scores = Literal["probabilities", "logits"]

_USUAL_NAMES = ("probabilities", "logits")
# A service rounds its probabilities, perhaps to two digits, and they may add up to so much.
_ROUNDED_SUM = 1.1
# Log probabilities are the features too, among which a probability of 0 must be no wild value.
_IMPOSSIBLE = math.log(1e-12)


def table_in(output: Any, samples: int, name: str | None) -> tuple[str, Tensor]:
    """The one table with a row for each sample, and its name; among several, that of this `name`."""
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping):
        if name and name not in output:
            raise UserError(f"head: the model has no output `{name}`, but {', '.join(map(str, output))}")
        usual = [name] if name else [each for each in _USUAL_NAMES if each in output][:1]
        parts = {str(key): output[key] for key in usual or output}
    else:
        is_table = _table(output, samples) is not None or not isinstance(output, tuple | list)
        parts = {"": output} if is_table else {str(number): each for number, each in enumerate(output)}
    tables = {key: table for key, each in parts.items() if (table := _table(each, samples)) is not None}
    if name and name in tables:
        return name, tables[name]
    if len(tables) == 1:
        return tables.popitem()
    if tables:
        raise UserError(f"head: the model has several outputs: name that of its classes: {', '.join(tables)}")
    raise UserError(
        f"the model must give a row of probabilities or logits for each of the {samples} samples, "
        f"but gives {' '.join(repr(output).split()):.200}"
    )


def _table(values: Any, samples: int) -> Tensor | None:
    if isinstance(values, Tensor):
        values = values.dequantize() if values.is_floating_point() or values.is_quantized else values
        values = values.numpy(force=True)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        return None
    sides = [each for each in array.shape if each != 1]
    has_rows = len(sides) <= 1 if samples == 1 else sides[:1] == [samples] and len(sides) <= 2
    # One whole number for each sample is its class.
    if not (has_rows and array.size and array.dtype.kind in ("fiu" if array.size > samples else "f")):
        return None
    return torch.tensor(array.reshape(samples, -1).astype(np.float64))


def checked_scores(table: Tensor, expected: Scores | None) -> Scores:
    if not (table < math.inf).all():
        raise UserError("the model's answer holds NaN or infinity")
    if expected == "logits" or not 0 <= table.min() <= table.max() <= 1 + 1e-3:
        if expected == "probabilities":
            raise UserError(
                "the model gave probabilities for the source, but now gives numbers beyond 0 to 1"
            )
        return "logits"
    if (table.sum(1) > _ROUNDED_SUM).any():
        raise UserError(SEVERAL_LABELS.replace("module", "model"))
    return "probabilities"


def log_probabilities(table: Tensor, scores: Scores | None, kept: list[int] | None = None) -> Tensor:
    """A single score is that of the second of two classes."""
    if table.shape[1] == 1:
        table = torch.cat([torch.zeros_like(table) if scores == "logits" else 1 - table, table], 1)
    logits = table if scores == "logits" else table.clamp_min(torch.finfo().tiny).log()
    return logits[:, kept or slice(None)].log_softmax(1).clamp_min(_IMPOSSIBLE).float()
