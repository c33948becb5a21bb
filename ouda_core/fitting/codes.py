"""Which numeric columns of a table are measurements. A code would change its meaning if it were shifted."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

# Whole numbers with so few values are ranks, months or classes more often than they are counts.
_FEW_VALUES = 12
# The source may hold a few categories that the encoder has not seen.
_KNOWN_SHARE = 0.9


def measurements(estimator: Any, numbers: dict[int, np.ndarray], names: Sequence[str] | None) -> list[int]:
    """Of the source's numeric columns, by position, those that the estimator uses and that are no codes."""
    left_out, unplaced = set(dropped(estimator, names)), []
    position = {name: number for number, name in enumerate(names or ())}
    for name, categories in _encoded(estimator):
        if name in position:
            left_out.add(position[name])
        else:  # Steps before the encoder have taken the name, so the values must tell.
            unplaced.append([float(each) for each in categories if isinstance(each, Real)])
    return [
        place
        for place, values in numbers.items()
        if place not in left_out and not _are_codes(values, unplaced)
    ]


def _are_codes(values: np.ndarray, categories: Sequence[Sequence[float]]) -> bool:
    values = values[np.isfinite(values)]
    found = np.unique(values)
    if len(found) <= 2 or (len(found) <= _FEW_VALUES and not (found % 1).any()):
        return True
    return any(np.isin(values, known).mean() >= _KNOWN_SHARE for known in categories)


def dropped(estimator: Any, names: Sequence[str] | None) -> list[int]:
    """The columns that a leading `ColumnTransformer` passes to none of its steps, such as ids."""
    while hasattr(estimator, "steps") or hasattr(estimator, "best_estimator_"):
        estimator = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator.best_estimator_
    if not hasattr(estimator, "transformers_"):
        return []
    places, used = np.arange(estimator.n_features_in_), set[int]()
    for _, step, chosen in estimator.transformers_:
        if isinstance(step, str) and step == "drop":
            continue
        if isinstance(chosen, slice):
            return []  # Its ends may be names or numbers. Counting a dropped column in costs little.
        listed = np.atleast_1d(chosen).tolist()
        used.update(
            places[[list(names or ()).index(each) if isinstance(each, str) else each for each in listed]]
        )
    return [int(place) for place in places if place not in used]


def _encoded(estimator: Any) -> Iterator[tuple[str | None, Sequence[Any]]]:
    """The name, if it is known, and the categories of each column that some part takes as categorical."""
    for part in _parts(estimator, set()):
        own = vars(part)
        counted = [range(count) for count in own["n_categories_"]] if "n_categories_" in own else ()
        names = own.get("feature_names_in_")
        for place, categories in enumerate(own.get("categories_", counted)):
            yield None if names is None else str(names[place]), categories


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """Every estimator within, however it is nested."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _parts(each, seen)
    elif hasattr(value, "__dict__") and any(hasattr(value, each) for each in ("fit", "predict_proba")):
        yield value
        yield from _parts(vars(value), seen)
