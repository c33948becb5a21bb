"""A few numbers that tell one fit of an estimator from another, and from which no sample can be read."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ouda_core.networks.estimator.boosters import Booster
from ouda_core.networks.estimator.parts import parts

Signature = dict[str, tuple[float, float]]
"""For each kind of learnt number, a weighted sum of all such numbers and their norm."""

# scikit-learn ends the name of what is learnt in `_`, but for neighbours and for gradient boosting's trees.
_PRIVATE = ("_fit_X", "_predictors")
# A library's own file rounds to six digits, and the same fit on another machine differs a little.
_TOLERANCE = 1e-4


def signature(model: Any, probe: Callable[[], np.ndarray | None]) -> Signature:
    """`probe` gives the answers to made-up rows, which stand in where nothing learnt can be seen."""
    found = defaultdict[str, list[np.ndarray]](list)
    for part in parts(model):
        if isinstance(part, Booster):
            found["booster"].append(np.asarray(part.learnt(), np.float64))
        elif hasattr(part, "get_params"):  # Any other object may keep its last batch under such a name.
            for name, value in vars(part).items():
                if (name.endswith("_") or name in _PRIVATE) and "time" not in name:
                    for numbers in _floats(value):
                        found[f"{type(part).__name__}.{name}"].append(numbers)
    if not found and (answers := probe()) is not None:
        found["answers"].append(answers.ravel())
    return {name: _summary(np.concatenate(each)) for name, each in found.items()}


def are_alike(saved: Mapping[str, Sequence[float]], found: Signature) -> bool:
    return saved.keys() == found.keys() and all(
        np.allclose(each, found[name], rtol=0, atol=_TOLERANCE * (each[1] + 0.01))
        for name, each in saved.items()
    )


def _floats(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _floats(each)
    elif isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
        yield np.asarray(value, np.float64).ravel()
    elif type(value).__name__ == "Tree" and hasattr(value, "threshold"):
        yield from _floats([value.threshold, value.value])
    elif type(value).__name__ == "TreePredictor":
        yield from _floats([value.nodes["num_threshold"], value.nodes["value"]])


def _summary(numbers: np.ndarray) -> tuple[float, float]:
    # On a logarithmic scale, so that one column of time stamps does not hide the others.
    numbers = np.arcsinh(np.nan_to_num(numbers, posinf=0, neginf=0))
    return float(numbers @ np.cos(np.arange(len(numbers)))), float(np.linalg.norm(numbers))
