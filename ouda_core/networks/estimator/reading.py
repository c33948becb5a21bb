"""What a model file keeps of an estimator, so that rows are read for it as its source was."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from ouda_core.inputs import frames
from ouda_core.inputs.classes import listing
from ouda_core.inputs.matching import respelt
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.networks.estimator.files import GAP_WORDS
from ouda_core.networks.estimator.signature import Signature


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


def of_cells(cells: np.ndarray, names: Sequence[str] | None, reading: Reading) -> Any:
    """What a dataset has read, as a frame if the columns have names."""
    if names:
        return frames.framed(cells, names, polars=reading.polars, texts=reading.texts)
    if cells.dtype == object and not any(isinstance(each, str) for each in cells.flat):
        with suppress(TypeError):
            return np.array(cells.tolist(), None if all(type(x) is int for x in cells.flat) else np.float64)
    return cells
