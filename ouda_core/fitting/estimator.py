"""A classifier that only has `predict_proba`, as a network whose features are its probabilities."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from ouda_core.engine.engine import Engine
from ouda_core.fitting.codes import dropped, measurements
from ouda_core.inputs import frames
from ouda_core.inputs.classes import listing
from ouda_core.inputs.held import Pair
from ouda_core.inputs.table import Table
from ouda_core.interfaces.backbone import Network
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.monitoring.health import Health
from ouda_core.support.errors import UserError

# The logit of a probability of 0: finite, and 0 again after a softmax in float32.
_IMPOSSIBLE = -110.0


class Reading(BaseModel):
    """What a model file keeps of an estimator."""

    labels: list[bool | int | float | str]
    """Its `classes_`."""
    measured: list[int] = []
    """The positions of the columns that may be corrected."""
    usual: list[float] = []
    """Their means on the source."""
    polars: bool = False
    """Whether the source was a frame of polars, which an array then becomes too."""

    def notes(self, inputs: InputSpec, *, has_source: bool) -> list[str]:
        if not has_source:
            return ["Without `source`, the estimator's columns cannot be corrected. Give `source=(X, y)`."]
        if not self.measured:
            return ["The source has no column of measurements, so the estimator's input is never corrected."]
        names, measured = inputs.columns or range(inputs.shape[0]), set(self.measured)
        others = [str(name) for place, name in enumerate(names) if place not in measured]
        return [f"These columns are text, codes or unused, and stay uncorrected: {listing(others)}."] * bool(
            others
        )


class Estimator(nn.Module):
    """Holds the caller's estimator, which it never changes."""

    def __init__(self, model: Any, inputs: InputSpec, reading: Reading) -> None:
        super().__init__()
        self.model, self.inputs, self.reading = model, inputs, reading
        self._optional = (
            {inputs.columns[each] for each in dropped(model, inputs.columns)} if inputs.columns else set()
        )

    def prepare(self, batch: Any) -> Table:
        if isinstance(batch, Table):
            return batch
        rows, measured = self.rows(batch, "the batch"), self.reading.measured
        exact = np.empty((rows.shape[0] if hasattr(rows, "shape") else len(rows), len(measured)))
        if not (len(exact) and measured):
            return Table.of(rows, (), exact, np.empty(0))
        rows = rows.toarray() if frames.is_sparse(rows) else rows
        names = self.inputs.columns if frames.is_frame(rows) else None
        places: list[Any] = [names[each] for each in measured] if names else measured
        where = {name: number for number, name in enumerate(frames.column_names(rows))} if names else {}
        for number, place in enumerate(places):
            try:
                exact[:, number] = (
                    frames.floats_in(frames.column(rows, where[place])) if names else rows[:, place]
                )
            except (ValueError, TypeError) as error:
                raise UserError(f"the batch: the column `{place}` must hold numbers: {error}") from error
        return Table.of(rows, places, exact, np.array(self.reading.usual))

    def rows(self, batch: Any, what: str) -> Any:
        """The batch in the form that the estimator was fitted on: with the columns' names, or without."""
        rows, (width,), names = _as_rows(batch, what), self.inputs.shape, self.inputs.columns
        by_name = hasattr(self.model, "feature_names_in_")
        if frames.is_frame(rows):
            rows = frames.with_columns(rows, names, what, self._optional)
            if names and (by_name or not hasattr(self.model, "n_features_in_")):
                return rows
            rows = rows.to_numpy() if width else rows
        shape = getattr(rows, "shape", None) or (len(rows),)
        if width and shape[0] and shape[1:] != (width,):
            raise UserError(f"the model takes a batch of shape N × {width}, but got {shape}")
        return (
            frames.framed(rows, names, polars=self.reading.polars)
            if names and by_name and isinstance(rows, np.ndarray) and shape[0]
            else rows
        )

    def forward(self, table: Table) -> Tensor:
        shape = (len(table), len(self.reading.labels))
        answers = (
            np.full(shape, 1 / shape[1]) if table.rows is None else _probabilities(self.model, table.rows)
        )
        if answers.shape != shape:
            raise UserError(
                f"`predict_proba` gives the shape {answers.shape} for samples × classes of {shape}"
            )
        return torch.tensor(answers, dtype=torch.float32, device=table.measured.device)


class Logarithm(nn.Module):
    def forward(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp_min(0).log().clamp_min(_IMPOSSIBLE)


def examine(model: Any, source: Sequence[Pair] | None, classes: Any) -> tuple[InputSpec, Reading]:
    """What the estimator takes and answers, as it and the source tell."""
    _require_estimator(model)
    if isinstance(classes, Mapping):
        raise UserError("classes: for an estimator, give a list of names in the order of its `classes_`")
    first = _as_rows(source[0][0], "source") if source else None
    names = getattr(
        model, "feature_names_in_", frames.column_names(first) if frames.is_frame(first) else None
    )
    shape: Sequence[int] = getattr(first, "shape", ())
    width = (
        len(names)
        if names is not None
        else getattr(model, "n_features_in_", shape[1] if len(shape) == 2 else 0)
    )
    inputs = InputSpec(kind="vectors", shape=(width,), columns=None if names is None else tuple(names))
    reader = Estimator(model, inputs, Reading(labels=[]))
    batches = [reader.rows(each, "source") for each, _ in source or ()]
    labels = _classes_of(model)
    if labels is None and (batches or classes is not None):
        labels = list(range(_probabilities(model, batches[0]).shape[-1] if batches else len(classes)))
    if labels is None:
        raise UserError(f"the {type(model).__name__} has no `classes_`: fit it first, or give `classes`")
    if len(labels) < 2:
        raise UserError(f"the {type(model).__name__} has only one class, and a classifier needs two")
    parts = [_numeric_columns(each, inputs.columns) for each in batches]
    shared = sorted(set.intersection(*map(set, parts))) if parts else []
    numbers = {place: np.concatenate([part[place] for part in parts]) for place in shared}
    measured = measurements(model, numbers, inputs.columns)
    usual = [float(np.ma.masked_invalid(numbers[place]).mean()) for place in measured]
    return inputs, Reading(
        labels=labels, measured=measured, usual=usual, polars=frames.is_of("polars", first)
    )


def network_around(model: Any, inputs: InputSpec, reading: Reading) -> Network:
    """Refuses an estimator of other classes or columns than those described."""
    _require_estimator(model)
    if _classes_of(model) not in (None, reading.labels):
        raise UserError(f"module: it must be the estimator that was wrapped, of the classes {reading.labels}")
    names = tuple(getattr(model, "feature_names_in_", inputs.columns or ()))
    if (
        names != (inputs.columns or ())
        or getattr(model, "n_features_in_", inputs.shape[0]) != inputs.shape[0]
    ):
        raise UserError("module: it must be the estimator that was wrapped, but takes other columns")
    body = Estimator(model, inputs, reading)
    example = Table.of(None, (), np.zeros((1, len(reading.measured))), np.empty(0))
    return Network(body=body, head=Logarithm(), prepare=body.prepare, example=example)


def health_of(engine: Engine) -> Health:
    return engine.watch.health(_watched_columns(engine))


def _watched_columns(engine: Engine) -> Sequence[str] | None:
    """The names of the columns on which drift is measured, or their positions if they have none."""
    inputs, body = engine.blueprint.inputs, engine.network.body
    if inputs.kind != "vectors" or (engine.network.prepare and not isinstance(body, Estimator)):
        return None
    places = body.reading.measured if isinstance(body, Estimator) else range(inputs.shape[0])
    return [inputs.columns[place] if inputs.columns else str(place) for place in places]


def _require_estimator(model: Any) -> None:
    if not hasattr(model, "predict_proba"):
        way_out = "; scikit-learn's `CalibratedClassifierCV` adds it" * hasattr(model, "predict")
        raise UserError(
            "the model must be a plain `torch.nn.Module` or have `predict_proba`, "
            f"but is a {type(model).__name__}{way_out}"
        )


def _classes_of(model: Any) -> list[Any] | None:
    if (classes := getattr(model, "classes_", None)) is None:
        return None
    if any(np.ndim(each) for each in classes):
        raise UserError(f"the {type(model).__name__} has several outputs: wrap the classifier of one")
    plain = (each.item() if isinstance(each, np.generic) else each for each in classes)
    return [each if isinstance(each, int | float) else str(each) for each in plain]


def _probabilities(model: Any, rows: Any) -> np.ndarray:
    try:
        answers = np.asarray(model.predict_proba(rows), np.float64)
    except MemoryError:
        raise
    except Exception as error:
        raise UserError(f"`predict_proba` fails on these rows: {type(error).__name__}: {error}") from error
    if not ((answers >= 0).all() and np.allclose(answers.sum(-1), 1, atol=1e-3)):
        raise UserError(
            "`predict_proba` must give each sample's probabilities of its classes, which sum to 1"
        )
    return answers


def _as_rows(batch: Any, what: str) -> Any:
    """Lists of rows become arrays. Texts and dicts stay, for a pipeline that starts with a vectoriser."""
    if isinstance(batch, Tensor):
        return (batch.float() if batch.dtype == torch.bfloat16 else batch).numpy(force=True)
    if getattr(batch, "shape", ()):
        return batch
    if isinstance(batch, str | bytes) or not isinstance(batch, Sequence):
        raise UserError(f"{what} must be a frame, an array or a list of samples, not {batch!r:.60}")
    if all(isinstance(each, str | bytes | Mapping) for each in batch):
        return list(batch)
    try:
        rows = np.array([each.tolist() if isinstance(each, Tensor) else each for each in batch])
    except ValueError as error:
        raise UserError(f"{what} must hold rows of one length: {error}") from error
    return rows if rows.dtype.kind in "biuf" else np.array(batch, object)


def _numeric_columns(rows: Any, names: Sequence[str] | None) -> dict[int, np.ndarray]:
    """By position. A sparse matrix has none, as a shift would fill it."""
    if frames.is_frame(rows) and names:
        position = {name: number for number, name in enumerate(names)}
        series = {
            position[name]: frames.column(rows, place) for place, name in enumerate(frames.column_names(rows))
        }
        return {
            place: frames.floats_in(each)
            for place, each in series.items()
            if frames.kind_of(each) == "number"
        }
    if not isinstance(rows, np.ndarray) or rows.ndim != 2 or rows.dtype.kind not in "iufO":
        return {}
    return {
        place: values.astype(np.float64)
        for place, values in enumerate(rows.T)
        if rows.dtype.kind != "O" or all(each is None or isinstance(each, Real) for each in values)
    }
