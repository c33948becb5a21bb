"""What an estimator and its source tell of each other, before it is wrapped."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ouda_core.inputs import frames
from ouda_core.inputs.held import Pair
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.networks.estimator.body import Estimator, as_rows
from ouda_core.networks.estimator.boosters import booster_of
from ouda_core.networks.estimator.codes import marks_for_gaps, measurements
from ouda_core.networks.estimator.files import declared_types, source_types
from ouda_core.networks.estimator.parts import columns_of, fronts, own_threshold, spelt_as
from ouda_core.networks.estimator.reading import Reading, of_cells
from ouda_core.networks.estimator.requirements import classes_of, require_estimator
from ouda_core.networks.table import unmarked
from ouda_core.networks.untouched import named_columns
from ouda_core.support.errors import UserError


def examine(
    model: Any, source: Sequence[Pair] | None, classes: Any, leave_alone: Any
) -> tuple[InputSpec, Reading, list[str]]:
    """What the estimator takes and answers, as it and the source tell, and what its user should know."""
    require_estimator(model)
    if isinstance(classes, Mapping):
        raise UserError("classes: for an estimator, give a list of names in the order of its `classes_`")
    names, width = columns_of(model)
    first = as_rows(frames.of_records(source[0][0], names), "source") if source else None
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
    labels = classes_of(model)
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
        require_estimator(model)
        self.model, self._names = model, columns_of(model)[0]
        self._reading = Reading(labels=[], types=declared_types(model, self._names))
        self.told = self._reading.told
        self.classes = list(map(str, classes_of(model) or ()))

    def rows(self, samples: Samples) -> Any:
        """As it was fitted on them."""
        samples = self._reading.completed(samples, self._names)
        rows = of_cells(np.asarray(samples.inputs), samples.columns, self._reading)
        booster = booster_of(fronts(self.model)[0])
        if booster and booster.needs_typed_categories and self._names and frames.is_of("pandas", rows):
            names = spelt_as(self._names, list(rows))
            rows = frames.with_columns(rows, names, "source")
            return rows.astype({names[place]: "category" for place in booster.categorical})
        return rows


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
