"""A classifier that only gives probabilities, as a network whose features are its probabilities."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from sklearn.base import RegressorMixin
from sklearn.pipeline import Pipeline
from torch import Tensor, nn

from ouda_core.inputs import frames
from ouda_core.inputs.classes import listing
from ouda_core.inputs.held import Pair
from ouda_core.inputs.matching import respelt
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.networks.estimator.boosters import Booster, booster_of
from ouda_core.networks.estimator.codes import dropped, marks_for_gaps, measurements
from ouda_core.networks.estimator.files import GAP_WORDS, declared_types, source_types
from ouda_core.networks.estimator.parts import columns_of, fronts, own_threshold, parts, spelt_as
from ouda_core.networks.estimator.signature import Signature, are_alike, signature
from ouda_core.networks.network import Network
from ouda_core.networks.table import Table, unmarked
from ouda_core.networks.untouched import named_columns
from ouda_core.support.errors import UserError

# The logit of a probability of 0: finite, and 0 again after a softmax in float32.
_IMPOSSIBLE = -110.0
_PROBE_ROWS = 32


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
    code_types: dict[str, tuple[str, bool]] = {}
    """Those of the source's columns, which a batch is given too."""
    signature: Signature = {}
    """Of its fit, when it was saved."""
    types: dict[str, str] = {}
    """What each column that it uses holds, so that a file is read in the same way."""
    words: list[str] = []
    """The words for a gap that are text to this model, as NA may be North America."""

    @property
    def texts(self) -> set[str]:
        return {name for name, kind in self.types.items() if kind == "text"}

    @property
    def told(self) -> dict[str, Any]:
        """The options of a dataset that reads for it."""
        return {
            "text": True,
            "types": self.types,
            "gaps": [each for each in GAP_WORDS if each not in self.words],
        }

    def completed(self, samples: Samples, names: Sequence[str] | None) -> Samples:
        """With gaps for the columns that it drops, where the file lacks them or took them for its ids."""
        if not (names and self.types and samples.columns):
            return samples
        found = {*respelt(samples.columns, names), *self.types}
        if not (lacking := [name for name in names if name not in found]):
            return samples
        inputs = np.hstack([np.asarray(samples.inputs), np.full((len(samples), len(lacking)), np.nan)])
        return replace(samples, inputs=inputs, columns=[*samples.columns, *lacking])

    def notes(self, inputs: InputSpec, *, has_source: bool) -> list[str]:
        if not has_source:
            return ["Without `source`, the estimator's columns cannot be corrected. Give `source=(X, y)`."]
        if not self.measured:
            return ["The source has no column of measurements, so the estimator's input is never corrected."]
        names, measured = inputs.columns or range(inputs.shape[0]), set(self.measured)
        others = [str(name) for place, name in enumerate(names) if place not in measured]
        note = f"These columns are text, codes, unused or left alone, so uncorrected: {listing(others)}."
        return [note] * bool(others)


class Estimator(nn.Module):
    """Holds the caller's estimator, which it never changes."""

    def __init__(self, model: Any, inputs: InputSpec, reading: Reading) -> None:
        super().__init__()
        self.model, self.inputs, self.reading = model, inputs, reading
        self._optional = (
            {inputs.columns[each] for each in dropped(model, inputs.columns)} if inputs.columns else set()
        )
        self._texts = reading.texts
        self._marks = [
            (mark, np.isin(reading.measured, where)) for mark, where in marks_for_gaps(model, inputs)
        ]
        names, width = columns_of(model)
        self._by_name, self._by_position = names is not None, names is None and width > 0
        self._plain = None if hasattr(model, "predict_proba") else booster_of(model)
        boosters = [each for each in parts(model) if isinstance(each, Booster)]
        self._one_against_all = any(each.is_one_against_all for each in boosters)
        self._whole_codes = any(each and each.needs_whole_codes for each in map(booster_of, fronts(model)))

    def prepare(self, batch: Any) -> Table:
        if isinstance(batch, Table):
            return batch
        given = frames.column_names(batch) if frames.is_frame(batch) else None
        rows, measured = self.rows(batch, "the batch", given), self.reading.measured
        exact = np.empty((rows.shape[0] if hasattr(rows, "shape") else len(rows), len(measured)))
        if not (len(exact) and measured):
            return Table.of(rows, (), exact, np.empty(0))
        rows = rows.toarray() if frames.is_sparse(rows) else rows
        places: list[Any] = measured
        if frames.is_frame(rows) and (names := self.inputs.columns):
            found = given if given and rows is batch else frames.column_names(rows)
            spelt = names if found == names else spelt_as(names, found)
            places, where = [spelt[each] for each in measured], {name: at for at, name in enumerate(found)}
            exact = frames.floats_at(rows, [where[each] for each in places], "the batch")
        else:
            for number, place in enumerate(places):
                try:
                    exact[:, number] = rows[:, place]
                except (ValueError, TypeError) as error:
                    raise UserError(f"the batch: the column `{place}` must hold numbers: {error}") from error
        return Table.of(rows, places, exact, np.array(self.reading.usual), self._marks)

    def rows(self, batch: Any, what: str, given: tuple[str, ...] | None = None) -> Any:
        """The batch in the form that the estimator was fitted on: with the columns' names, or without.

        `given` are a frame's names, if they have been read: pandas is slow to give them.
        """
        (width,), names, polars = self.inputs.shape, self.inputs.columns, self.reading.polars
        rows = _as_rows(frames.of_records(batch, names, polars=polars, texts=self._texts), what)
        if frames.is_frame(rows):
            if names and (found := given or frames.column_names(rows)) != names:
                rows = frames.with_columns(rows, spelt_as(names, found), what, self._optional)
            if names and not self._by_position:
                return frames.retyped(rows, self.reading.code_types)
            if width:
                rows = np.array([*_tuples(rows)], object) if self._whole_codes else rows.to_numpy()
        shape = getattr(rows, "shape", None) or (len(rows),)
        # Signals have further axes, and no measurements.
        if width and shape[0] and shape[1 : None if self.reading.measured else 2] != (width,):
            raise UserError(f"the model takes a batch of shape N × {width}, but got {shape}")
        if not (isinstance(rows, np.ndarray) and shape[0]):
            return rows
        if names and self._by_name and rows.ndim == 2:
            return frames.retyped(frames.framed(rows, names, polars=polars), self.reading.code_types)
        # Whole numbers would all turn into floats with the first correction.
        return rows.astype(object) if self._whole_codes and rows.dtype.kind in "iu" else rows

    def probabilities(self, rows: Any) -> np.ndarray:
        try:
            given = self._plain.probabilities(rows) if self._plain else self.model.predict_proba(rows)
            answers = np.asarray(given, np.float64)
        except MemoryError:
            raise
        except Exception as error:
            raise UserError(f"the model fails on these rows: {type(error).__name__}: {error}") from error
        if self._plain and answers.ndim == 1:
            answers = np.stack([1 - answers, answers], 1)
        if self._one_against_all:
            answers = answers / answers.sum(-1, keepdims=True)
        if not ((answers >= 0).all() and (np.abs(answers.sum(-1) - 1) <= 1e-3).all()):
            raise UserError(
                "`predict_proba` must give each sample's probabilities of its classes, which sum to 1: "
                "ouda takes neither raw scores nor several labels for a sample"
            )
        return answers

    def signature(self) -> Signature:
        return signature(self.model, self._probe)

    def _probe(self) -> np.ndarray | None:
        """Its answers to made-up rows around the source's means, if it takes them and answers them alike."""
        (width,), measured = self.inputs.shape, self.reading.measured
        rows, noise = np.zeros((_PROBE_ROWS, width)), np.sin(np.arange(_PROBE_ROWS * len(measured)) ** 2.0)
        usual = np.array(self.reading.usual)
        rows[:, measured] = usual + noise.reshape(_PROBE_ROWS, -1) * (1 + np.abs(usual) / 10)
        try:
            first, second = (self.probabilities(self.rows(rows.copy(), "a probe")) for _ in range(2))
        except UserError:
            return None
        return first if np.array_equal(first, second) else None

    def forward(self, table: Table) -> Tensor:
        shape = (len(table), len(self.reading.labels))
        answers = np.full(shape, 1 / shape[1]) if table.rows is None else self.probabilities(table.rows)
        if answers.shape != shape:
            raise UserError(
                f"`predict_proba` gives the shape {answers.shape} for samples × classes of {shape}"
            )
        return torch.from_numpy(answers.astype(np.float32, order="C")).to(table.measured.device)


class Logarithm(nn.Module):
    def forward(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp_min(0).log().clamp_min(_IMPOSSIBLE)


@dataclass(kw_only=True)
class EstimatorNetwork(Network):
    """Only the measurements among its columns are watched and corrected."""

    body: Estimator
    has_gradients = False

    @classmethod
    def of(cls, model: Any, inputs: InputSpec, reading: Reading) -> "EstimatorNetwork":
        """Refuses an estimator of other classes or columns than those described."""
        _require_estimator(model)
        wrong = "module: it must be the estimator that was wrapped"
        if _classes_of(model) not in (None, reading.labels):
            raise UserError(f"{wrong}, of the classes {reading.labels}")
        (names, width), known = columns_of(model), inputs.columns or ()
        if (names and known and spelt_as(names, known) != known) or width not in (0, *inputs.shape):
            raise UserError(f"{wrong}, but takes other columns")
        body = Estimator(model, inputs, reading)
        if reading.signature and not are_alike(reading.signature, body.signature()):
            raise UserError(
                f"{wrong}, but is another, or was fitted again since. The file would correct its input "
                "towards the old source: wrap it anew, with the source that it was fitted on"
            )
        example = Table.of(None, (), np.zeros((1, len(reading.measured))), np.empty(0))
        return cls(body=body, head=Logarithm(), prepare=body.prepare, example=example)

    def take_read(self, samples: Any) -> Any:
        body = self.body
        return body.prepare(_of_cells(samples, body.inputs.columns, body.reading))

    def own_model(self) -> Any:
        return self.body.model

    def placed(self, inputs: Table, device: torch.device) -> Table:
        return inputs.to(device)

    def columns(self, inputs: Table) -> Tensor | None:
        return super().columns(inputs.measured)

    def with_columns(self, inputs: Table, values: Tensor) -> Table:
        return inputs.corrected(values)

    def column_names(self, spec: InputSpec) -> Sequence[str]:
        return [spec.columns[place] if spec.columns else str(place) for place in self.body.reading.measured]

    def measurements(self, inputs: Table) -> np.ndarray:
        return inputs.exact

    @property
    def shows_its_habits(self) -> bool:
        """scikit-learn and the boosters may answer on several threads, and leave torch's generator alone."""
        found = parts(self.body.model) or [None]
        return all(
            isinstance(each, Booster) or type(each).__module__.startswith("sklearn.") for each in found
        )

    def require_traceable(self) -> None:
        raise UserError("ouda cannot put an estimator into ONNX: use `save`, and serve it from Python")

    def own_labels(self, classes: Sequence[str]) -> Sequence[Any]:
        return self.body.reading.labels

    def weights(self) -> dict[str, Tensor]:
        raise UserError("an estimator has no weights to export: what adapted lies around it, so use `save`")

    def recipe(self) -> dict[str, Any]:
        return {"estimator": self.body.reading.model_copy(update={"signature": self.body.signature()})}


def examine(
    model: Any, source: Sequence[Pair] | None, classes: Any, leave_alone: Any
) -> tuple[InputSpec, Reading, list[str]]:
    """What the estimator takes and answers, as it and the source tell, and what its user should know."""
    _require_estimator(model)
    if isinstance(classes, Mapping):
        raise UserError("classes: for an estimator, give a list of names in the order of its `classes_`")
    names, width = columns_of(model)
    first = _as_rows(frames.of_records(source[0][0], names), "source") if source else None
    if frames.is_frame(first):
        found = frames.column_names(first)
        names = found if names is None else spelt_as(names, found)
    shape: Sequence[int] = getattr(first, "shape", ())
    width = len(names) if names is not None else width or (shape[1] if len(shape) == 2 else 0)
    inputs = InputSpec(kind="vectors", shape=(width,), columns=None if names is None else tuple(names))
    reading = Reading(
        labels=[],
        polars=frames.is_of("polars", first),
        code_types=frames.code_types(first),
    )
    reader = Estimator(model, inputs, reading)
    batches = [reader.rows(each, "source") for each, _ in source or ()]
    labels = _classes_of(model)
    if labels is None and (batches or classes is not None):
        labels = list(range(reader.probabilities(batches[0]).shape[-1] if batches else len(classes)))
    if labels is None:
        raise UserError(f"the {type(model).__name__} has no `classes_`: fit it first, or give `classes`")
    if len(labels) < 2:
        raise UserError(f"the {type(model).__name__} has only one class, and a classifier needs two")
    pieces = [_numeric_columns(each, inputs.columns) for each in batches]
    shared = set.intersection(*map(set, pieces)) if pieces else set()
    marks = marks_for_gaps(model, inputs)
    numbers = {
        place: unmarked(
            np.concatenate([each[place] for each in pieces]),
            [(mark, place in where) for mark, where in marks],
        )
        for place in sorted(shared - named_columns(leave_alone, inputs))
    }
    reading.labels, reading.measured = labels, measurements(model, numbers, inputs.columns)
    reading.usual = [float(np.ma.masked_invalid(numbers[place]).mean()) for place in reading.measured]
    reading.types, reading.words = source_types(model, inputs.columns, [each for each, _ in source or ()])
    corrected = {inputs.columns[place] for place in reading.measured} if inputs.columns else set()
    reading.code_types = {name: each for name, each in reading.code_types.items() if name not in corrected}
    notes = reading.notes(inputs, has_source=source is not None)
    if (threshold := own_threshold(model)) is not None:
        notes.append(
            f"The model's `predict` has a threshold of its own, {threshold:.3g}. Apply it to the "
            "probabilities that `step` gives. `health` and late labels go by the likeliest class."
        )
    return inputs, reading, notes


class SourceFile:
    """What an estimator that is yet to be wrapped asks of the file that holds its source."""

    def __init__(self, model: Any) -> None:
        _require_estimator(model)
        self.model, self._names = model, columns_of(model)[0]
        self._reading = Reading(labels=[], types=declared_types(model, self._names))
        self.told = self._reading.told
        self.classes = list(map(str, _classes_of(model) or ()))

    def rows(self, samples: Samples) -> Any:
        """As it was fitted on them."""
        samples = self._reading.completed(samples, self._names)
        rows = _of_cells(np.asarray(samples.inputs), samples.columns, self._reading)
        booster = booster_of(fronts(self.model)[0])
        if booster and booster.needs_typed_categories and self._names and frames.is_of("pandas", rows):
            names = spelt_as(self._names, list(rows))
            rows = frames.with_columns(rows, names, "source")
            return rows.astype({names[place]: "category" for place in booster.categorical})
        return rows


def _of_cells(cells: np.ndarray, names: Sequence[str] | None, reading: Reading) -> Any:
    """What a dataset has read, as a frame if the columns have names."""
    if names:
        return frames.framed(cells, names, polars=reading.polars, texts=reading.texts)
    if cells.dtype == object and not any(isinstance(each, str) for each in cells.flat):
        with suppress(TypeError):
            return np.array(cells.tolist(), None if all(type(x) is int for x in cells.flat) else np.float64)
    return cells


def _require_estimator(model: Any) -> None:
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


def _classes_of(model: Any) -> list[Any] | None:
    classes = getattr(model, "classes_", None)
    if classes is None and (booster := booster_of(model)):
        classes = booster.labels
    if classes is None:
        return None
    if any(np.ndim(each) for each in classes):
        raise UserError(f"the {type(model).__name__} has several outputs: wrap the classifier of one")
    plain = (each.item() if isinstance(each, np.generic) else each for each in classes)
    return [each if isinstance(each, int | float) else str(each) for each in plain]


def _tuples(frame: Any) -> Any:
    """Its rows, in which a whole number stays one beside floats."""
    return frame.itertuples(index=False, name=None) if frames.is_of("pandas", frame) else frame.rows()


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
