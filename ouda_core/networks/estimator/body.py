"""The caller's estimator, given rows in the form that it was fitted on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.inputs import frames
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.estimator.boosters import Booster, booster_of
from ouda_core.networks.estimator.codes import dropped, marks_for_gaps
from ouda_core.networks.estimator.parts import columns_of, fronts, parts, spelt_as
from ouda_core.networks.estimator.reading import Reading
from ouda_core.networks.estimator.signature import Signature, signature
from ouda_core.networks.table import Table
from ouda_core.support.errors import UserError

_PROBE_ROWS = 32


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
        rows = as_rows(frames.of_records(batch, names, polars=polars, texts=self._texts), what)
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


def _tuples(frame: Any) -> Any:
    """Its rows, in which a whole number stays one beside floats."""
    return frame.itertuples(index=False, name=None) if frames.is_of("pandas", frame) else frame.rows()


def as_rows(batch: Any, what: str) -> Any:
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
