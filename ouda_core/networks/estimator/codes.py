"""Which numeric columns of a table are measurements. A code would change its meaning if it were shifted."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.estimator.boosters import Booster
from ouda_core.networks.estimator.parts import fronts, parts, spelt_as

# Whole numbers with so few values are ranks, months or classes more often than they are counts.
_FEW_VALUES = 12
# The source may hold a few categories that the encoder has not seen.
_KNOWN_SHARE = 0.9


def measurements(estimator: Any, numbers: dict[int, np.ndarray], names: Sequence[str] | None) -> list[int]:
    """Of the source's numeric columns, by position, those that the estimator uses and that are no codes."""
    left_out, unplaced = set(dropped(estimator, names)), []
    for place, categories in encoded(estimator, names or ()):
        if place is not None:
            left_out.add(place)
        else:  # Steps before the encoder have taken the name, so the values must tell.
            unplaced.append(categories and [float(each) for each in categories if isinstance(each, Real)])
    return [
        place
        for place, values in numbers.items()
        if place not in left_out and not _are_codes(values, unplaced)
    ]


def _are_codes(values: np.ndarray, categories: Sequence[Sequence[float] | None]) -> bool:
    """Categories that are None may be any whole numbers."""
    values = values[np.isfinite(values)]
    found = np.unique(values)
    if len(found) <= 2 or ((len(found) <= _FEW_VALUES or None in categories) and not (found % 1).any()):
        return True
    return any(np.isin(values, known).mean() >= _KNOWN_SHARE for known in categories if known)


def marks_for_gaps(estimator: Any, inputs: InputSpec) -> list[tuple[float, Sequence[Any]]]:
    """Each number that some part reads as a gap, and the positions of the columns in which it may."""
    found: list[tuple[float, Sequence[Any]]] = []
    for part in parts(estimator):
        if isinstance(part, Booster):
            marks, own = part.marks, part.names
        else:  # An imputer that is only the pattern for a fitted one has no `n_features_in_`.
            marks = [vars(part).get("missing_values")] * ("n_features_in_" in vars(part))
            own = vars(part).get("feature_names_in_")
        for mark in marks:
            if isinstance(mark, Real) and np.isfinite(float(mark)):
                places = [None] if own is None else _places(own, inputs.columns or ())
                entry = (float(mark), range(inputs.shape[0]) if None in places else places)
                found += [entry] * (entry not in found)
    return found


def dropped(estimator: Any, names: Sequence[str] | None) -> list[int]:
    """The columns that a leading `ColumnTransformer` passes to none of its steps, such as ids."""
    if len(first := fronts(estimator)) > 1:
        return []  # What one of them drops, another may use.
    (estimator,) = first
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


def encoded(estimator: Any, names: Sequence[str]) -> Iterator[tuple[int | None, list[Any] | None]]:
    """The position and the categories, as far as they are known, of each column that some part takes so."""
    first = set(map(id, fronts(estimator)))
    for part in parts(estimator):
        categories: dict[int, list[Any] | None]
        if isinstance(part, Booster):
            own, categories = part.names, dict.fromkeys(part.categorical)
            if id(part.model) in first:
                yield from categories.items()
                continue
        else:
            fitted = vars(part)
            counted = [range(count) for count in fitted.get("n_categories_", ())]
            own = fitted.get("feature_names_in_")
            categories = dict(enumerate(map(list, fitted.get("categories_", counted))))
        places = _places(own, names) if own is not None and categories else None
        for place, values in categories.items():
            yield places[place] if places else None, values


def _places(own: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Of a part's columns among the table's. A `ColumnTransformer` puts its step's name before theirs."""
    position = {name: number for number, name in enumerate(names)}
    whole = spelt_as(list(map(str, own)), names)
    ends = spelt_as([name.partition("__")[2] for name in whole], names)
    return [position.get(name, position.get(end)) for name, end in zip(whole, ends, strict=True)]
