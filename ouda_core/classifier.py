"""The scikit-learn face of `Adapter`. Users' pickles name this module, so it must not move."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ouda_core.adapter import Adapter
from ouda_core.fitting.wrapping import positions_of
from ouda_core.inputs.frames import is_frame, is_sparse
from ouda_core.networks.estimator.parts import own_threshold
from ouda_core.support.errors import UserError


class AdaptiveClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A scikit-learn classifier that adapts to unlabelled rows in `partial_fit`.

    Until the rows drift, the answers are the estimator's own. `predict` and `predict_proba` change nothing,
    so scorers and cross-validation work as usual. joblib and MLflow save it whole, with its estimator.

    Args:
        estimator: A classifier with `predict_proba`. Give it the whole pipeline, so that columns are
            corrected as they were measured. One that is fitted already, or a plain booster, goes inside a
            `FrozenEstimator`, and is then not fitted again.
        method: As for `Adapter.wrap`.
        leave_alone: As for `Adapter.wrap`.

    Attributes:
        estimator_: The fitted estimator, which adapting never changes.
        adapter_: The `Adapter` around it, for `health`, `learn`, `replay` and the rest.
        classes_: The labels, of shape (classes,), in the order of the columns of `predict_proba`.

    Examples:
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.linear_model import LogisticRegression
        >>> from ouda_core import AdaptiveClassifier
        >>> X, y = make_blobs(600, n_features=4, centers=3, random_state=0)
        >>> model = AdaptiveClassifier(LogisticRegression()).fit(X[:400], y[:400])
        >>> later, truth = X[400:] + [0, 30, 0, 0], y[400:]
        >>> model.score(later, truth) < 0.7 < 0.9 < model.partial_fit(later).score(later, truth)
        True
    """

    def __init__(
        self,
        estimator: Any,
        *,
        method: str | Mapping[str, Any] = "auto",
        leave_alone: Sequence[str | int] = (),
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.leave_alone = leave_alone

    def fit(self, X: Any, y: Any, **fit_params: Any) -> "AdaptiveClassifier":
        """Fit a clone of the estimator with `fit_params`, and take these rows as the source."""
        if isinstance(self.estimator, FrozenEstimator):
            fitted = self.estimator.estimator
        else:
            fitted = clone(self.estimator).fit(X, y, **fit_params)
        if (threshold := own_threshold(fitted)) is not None:
            raise UserError(
                f"the estimator's `predict` has a threshold of its own, {threshold:.3g}, which would be "
                "lost: put a `FixedThresholdClassifier` around the `AdaptiveClassifier`, and not inside it"
            )
        source = (_indexable(X), column_or_1d(y))
        adapter = Adapter.wrap(fitted, source=source, method=self.method, leave_alone=self.leave_alone)
        validate_data(self, source[0], skip_check_array=True)
        self.estimator_, self.adapter_, self._labelled = fitted, adapter, 0
        self.classes_ = np.asarray(getattr(fitted, "classes_", range(len(adapter.classes))))
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> "AdaptiveClassifier":
        """Adapt to the latest rows.

        If you give `y`, the rows are answered first, and the labels then go to `Adapter.learn`. They never
        train the estimator, but for a first call in place of `fit`. `classes` is not used.
        """
        if y is None:
            check_is_fitted(self)
            self.adapter_.step(self._checked(X))
            return self
        if not hasattr(self, "adapter_"):
            return self.fit(X, y)
        rows, labels = self._checked(X), column_or_1d(y).tolist()
        # Checked first, so that a wrong label leaves the model as it was.
        known = {label: place for place, label in enumerate(self.classes_.tolist())}
        positions = positions_of(labels, len(labels), known | dict.fromkeys(map(str, known), 0), "y")
        ids = [f"partial_fit {self._labelled + row}" for row in range(len(positions))]
        self.adapter_.step(rows, ids=ids)
        self._labelled += len(ids)
        self.adapter_.learn(ids, labels)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, as the model stands now."""
        check_is_fitted(self)
        probabilities = self.adapter_.predict(self._checked(X)).double().numpy()
        return probabilities / probabilities.sum(1, keepdims=True)  # Scorers check the sums in float64.

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _checked(self, X: Any) -> Any:
        """Frames and records are matched by name, in any order. Only an array has to have the width."""
        rows = _indexable(X)
        if hasattr(rows, "shape") and not is_frame(rows) and not hasattr(self, "feature_names_in_"):
            if rows.ndim == 1 and hasattr(self, "n_features_in_"):
                raise UserError("X has one axis. Reshape your data to rows × columns")
            validate_data(self, rows, skip_check_array=True, reset=False)
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = self.estimator.estimator if isinstance(self.estimator, FrozenEstimator) else self.estimator
        if hasattr(inner, "__sklearn_tags__"):
            tags.input_tags = get_tags(inner).input_tags
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The adapter goes as a model file, which later versions of ouda can read, unlike its objects."""
        state = dict(vars(self))
        if "adapter_" in state:
            with tempfile.TemporaryDirectory() as folder:
                # A fork, so that the adapter does not come to remember each of these files as its own.
                self.adapter_.fork().save(file := Path(folder, "adapter.ouda"))
                state["adapter_"] = file.read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "adapter_" in state:
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "adapter.ouda")).write_bytes(state["adapter_"])
                self.adapter_ = Adapter.load(file, module=self.estimator_)


def _indexable(X: Any) -> Any:
    """scikit-learn takes anything that can turn itself into an array."""
    plain = is_frame(X) or is_sparse(X) or isinstance(X, Sequence)
    return X if plain else np.asarray(X)
