"""The estimators within an estimator, and what they declare of the columns that it takes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ouda_core.networks.estimator.boosters import Booster, booster_of

# Searches, thresholds, calibrations and votes hand their rows on whole, unlike selectors and bagging.
_PASSING_ON = tuple(
    f"sklearn.{each}"
    for each in (
        "model_selection",
        "calibration",
        "frozen",
        "multiclass",
        "ensemble._voting",
        "ensemble._stacking",
    )
)
_INNER = ("best_estimator_", "calibrated_classifiers_", "estimators_", "estimator_", "estimator")


def parts(model: Any) -> list[Any]:
    """Every estimator within, however it is nested. A fitted booster comes as a `Booster`."""
    return list(_parts(model, set()))


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        for each in value.flat:
            yield from _parts(each, seen)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _parts(each, seen)
    elif not hasattr(value, "__dict__") or isinstance(value, type):
        return
    elif booster := booster_of(value):
        yield booster
    elif any(hasattr(value, each) for each in ("fit", "predict_proba")):
        yield value
        yield from _parts(vars(value), seen)


def fronts(model: Any) -> list[Any]:
    """The parts that get the rows as they came."""
    if isinstance(model, Pipeline):
        return fronts(next((step for _, step in model.steps if step not in (None, "passthrough")), None))
    if not type(model).__module__.startswith(_PASSING_ON):
        return [model]
    inner = next((vars(model)[name] for name in _INNER if name in vars(model)), None)
    members = inner if isinstance(inner, list) else [inner]
    return [part for each in members for part in fronts(each)]


def columns_of(model: Any) -> tuple[Sequence[str] | None, int]:
    """The names and the number of the columns that it was fitted on. None and 0 where it does not say."""
    if booster := booster_of(fronts(model)[0]):
        return booster.names, len(booster.written_names)
    names = getattr(model, "feature_names_in_", getattr(model, "feature_names_", None))
    return (None, getattr(model, "n_features_in_", 0) or 0) if names is None else (list(names), len(names))


def spelt_as(names: Sequence[str], found: Sequence[str]) -> tuple[str, ...]:
    """LightGBM writes `_` for a blank. This gives a model's names the blanks of those that were found."""
    blanks, taken = {name.replace(" ", "_"): name for name in found if " " in name}, {*found}
    return tuple(name if name in taken else blanks.get(name, name) for name in names)


def own_threshold(model: Any) -> float | None:
    """The score from which its `predict` gives the positive class, where it has been set or tuned."""
    for part in parts(model):
        if isinstance(part, Booster):
            threshold = getattr(part.model, "get_probability_threshold", lambda: None)()
        elif "ThresholdClassifier" in type(part).__name__:
            threshold = getattr(part, "best_threshold_", getattr(part, "threshold", None))
        else:
            continue
        if isinstance(threshold, float | int) and threshold != 0.5:
            return threshold
    return None
