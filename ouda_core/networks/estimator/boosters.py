"""LightGBM, XGBoost and CatBoost: what each declares of its columns, and how its plain booster answers."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, softmax

from ouda_core.support.errors import UserError


class Booster(ABC):
    """A fitted model of one of the libraries, with scikit-learn's face or without."""

    placeholder: ClassVar[str] = "{}"
    """How the library names the columns of an array."""
    classifying: ClassVar[tuple[str, ...]]
    """The objectives whose answers are probabilities of one label."""
    objective: str
    labels: Sequence[Any]
    written_names: Sequence[str]
    categorical: Sequence[int]
    marks: Sequence[Any] = ()
    """The values that it takes for a gap."""
    has_several_labels = False
    needs_whole_codes = False
    """Whether it refuses a category that comes as a float."""
    needs_typed_categories = False
    """Whether a frame's categories must have pandas' type for them, as they had when it was fitted."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def names(self) -> Sequence[str] | None:
        names = list(self.written_names)
        return None if names == list(map(self.placeholder.format, range(len(names)))) else names

    @property
    def is_one_against_all(self) -> bool:
        """Whether each class has a probability of its own, so that they do not sum to 1."""
        return self.objective in ("multiclassova", "MultiClassOneVsAll")

    def require_classifier(self) -> None:
        name = type(self.model).__name__
        if self.has_several_labels:
            raise UserError(f"the {name} gives a sample several labels, and ouda takes one for each")
        if not hasattr(self.model, "predict_proba") and self.objective not in self.classifying:
            raise UserError(
                f"the {name} has the objective `{self.objective}`, which gives no probabilities of classes. "
                f"ouda does no regression or ranking: it takes {', '.join(self.classifying)}"
            )

    @abstractmethod
    def probabilities(self, rows: Any) -> np.ndarray:
        """Of a plain booster. One number for each row is that of the second class."""

    @abstractmethod
    def learnt(self) -> Sequence[float]:
        """Numbers that another fit changes, and the library's own files keep."""


class _LightGBM(Booster):
    placeholder = "Column_{}"
    classifying = ("binary", "cross_entropy", "multiclass", "multiclassova")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._plain = plain = getattr(model, "booster_", model)
        text = plain.model_to_string(num_iteration=1)
        head = dict(line.partition("=")[::2] for line in text.partition("\n\n")[0].splitlines())
        self.objective = head.get("objective", "custom").split()[0]
        self.labels = range(max(2, int(head["num_class"])))
        self.written_names = plain.feature_name()
        # A number has its range there, `[0:1]`, a category its values, `0:1:2`, and a constant `none`.
        described = head["feature_infos"].split()
        self.categorical = [place for place, each in enumerate(described) if each[0] not in "[n"]
        self.needs_typed_categories = bool(plain.pandas_categorical)
        self.marks = [0] * ("[zero_as_missing: 1]" in text)

    def probabilities(self, rows: Any) -> np.ndarray:
        return self._plain.predict(rows)

    def learnt(self) -> Sequence[float]:
        return self._plain.feature_importance("gain")


class _XGBoost(Booster):
    classifying = ("binary:logistic", "binary:logitraw", "reg:logistic", "multi:softprob", "multi:softmax")
    needs_typed_categories = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._plain = plain = model.get_booster() if hasattr(model, "get_booster") else model
        learner = json.loads(plain.save_config())["learner"]
        sizes, self._is_linear = (
            learner["learner_model_param"],
            learner["gradient_booster"]["name"] == "gblinear",
        )
        self.objective = learner["objective"]["name"]
        self.labels = range(max(2, int(sizes["num_class"])))
        self.has_several_labels = int(sizes["num_target"]) > 1 and int(sizes["num_class"]) == 0
        self.written_names = plain.feature_names or list(map(str, range(plain.num_features())))
        self.categorical = [place for place, each in enumerate(plain.feature_types or ()) if each == "c"]
        self.marks = [getattr(model, "missing", None)]

    @property
    def names(self) -> Sequence[str] | None:
        return self._plain.feature_names  # It insists on them, also where they are numbers.

    def probabilities(self, rows: Any) -> np.ndarray:
        matrix = sys.modules["xgboost"].DMatrix(rows, enable_categorical=True)
        margins = self._plain.predict(matrix, output_margin=True).astype(np.float64)
        return expit(margins) if margins.ndim == 1 else softmax(margins, 1)

    def learnt(self) -> Sequence[float]:
        scores = self._plain.get_score(importance_type="weight" if self._is_linear else "total_gain")
        return np.ravel(list(scores.values())).tolist()


class _CatBoost(Booster):
    classifying = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.objective = model.get_all_params().get("loss_function", "custom").partition(":")[0]
        self.labels = model.classes_
        self.has_several_labels = self.objective in ("MultiLogloss", "MultiCrossEntropy")
        self.written_names = model.feature_names_
        self.categorical = model.get_cat_feature_indices()
        self.needs_whole_codes = bool(self.categorical)

    def probabilities(self, rows: Any) -> np.ndarray:
        return self.model.predict(rows, prediction_type="Probability")

    def learnt(self) -> Sequence[float]:
        return self.model.get_leaf_values()


def booster_of(model: Any) -> Booster | None:
    """None for any other model, and for one that is not fitted. No library is imported to tell."""

    def is_a(library: str, name: str) -> bool:
        return isinstance(model, getattr(sys.modules.get(library), name, ()))

    if is_a("lightgbm", "Booster") or (is_a("lightgbm", "LGBMModel") and model.__sklearn_is_fitted__()):
        return _LightGBM(model)
    if is_a("xgboost", "Booster") or (is_a("xgboost", "XGBModel") and model.__sklearn_is_fitted__()):
        return _XGBoost(model)
    return _CatBoost(model) if is_a("catboost", "CatBoost") and model.is_fitted() else None
