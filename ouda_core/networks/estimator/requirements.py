"""What makes a model a classifier that can be wrapped."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.pipeline import Pipeline

from ouda_core.networks.estimator.boosters import booster_of
from ouda_core.support.errors import UserError


def require_estimator(model: Any) -> None:
    name, last = type(model).__name__, model.steps[-1][1] if isinstance(model, Pipeline) else model
    if booster := booster_of(last):
        booster.require_classifier()
    if hasattr(model, "predict_proba") or (booster and last is model):
        return
    if isinstance(getattr(last, "best_estimator_", last), RegressorMixin):
        raise UserError(f"the {name} does regression, and ouda adapts only classifiers")
    way_out = "; scikit-learn's `CalibratedClassifierCV` adds it" * hasattr(model, "decision_function")
    raise UserError(
        "the model must be a plain `torch.nn.Module`, a function, a booster of LightGBM, XGBoost or "
        f"CatBoost, or have `predict_proba`, but is a {name}{way_out}"
    )


def classes_of(model: Any) -> list[Any] | None:
    classes = getattr(model, "classes_", None)
    if classes is None and (booster := booster_of(model)):
        classes = booster.labels
    if classes is None:
        return None
    if any(np.ndim(each) for each in classes):
        raise UserError(f"the {type(model).__name__} has several outputs: wrap the classifier of one")
    plain = (each.item() if isinstance(each, np.generic) else each for each in classes)
    return [each if isinstance(each, int | float) else str(each) for each in plain]
