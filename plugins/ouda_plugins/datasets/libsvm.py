"""Rows of `label index:value …`, through scikit-learn."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.kinds import text_kind
from ouda_plugins.datasets.reading.label_file import array_labels
from ouda_plugins.datasets.reading.labels import LabelOptions, class_names, numbered
from ouda_plugins.datasets.reading.text_rows import lines

MAX_VALUES = 1 << 29


class Libsvm(Dataset):
    """Reads LIBSVM or SVMlight rows. An index that a row leaves out stands for 0."""

    class Options(LabelOptions):
        path: Path
        """The file."""
        first_index: int | None = Field(default=None, ge=0, le=1)
        """The index of the first column; by default 0 if it occurs, and otherwise 1."""
        width: PositiveInt | None = None
        """How many columns there are; by default as many as the highest index needs."""

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return text_kind(path) == "libsvm"

    def adopt(self, remembered: Mapping[str, Any]) -> Mapping[str, Any]:
        return {key: remembered.get(key) for key in ("first_index", "width", "unlabelled")}

    def read(self) -> Samples:
        from sklearn.datasets import load_svmlight_file

        path, notes = self.options.path, []
        file = io.BytesIO("".join(lines(path)).encode())
        try:
            matrix, y = load_svmlight_file(file, zero_based=True)
        except (ValueError, OverflowError) as error:
            line = file.getvalue().count(b"\n", 0, file.tell() - 1) + 1
            raise UserError(
                f"{path}, line {line}: {str(error).rstrip('.')}. Write each row as a whole number for the "
                "label, then `index:value` with rising indices."
            ) from None
        if not matrix.nnz:
            raise UserError(f"{path} holds no `index:value`.")
        lowest, highest = int(matrix.indices.min()), int(matrix.indices.max())
        first = min(lowest, 1) if self.options.first_index is None else self.options.first_index
        if lowest < first:
            raise UserError(f"{path} has the index 0, but the first column has the index 1 (`first_index`).")
        width = self.options.width or highest + 1 - first
        if len(y) * width > MAX_VALUES:
            raise UserError(
                f"{path} has {len(y):,} rows of {width:,} columns, over the limit of {MAX_VALUES:,} values. "
                "Keep fewer of either."
            )
        if highest + 1 - first != width:
            change = "the others are 0" if highest + 1 - first < width else "the rest are left out"
            notes.append(f"The highest index is {highest}, and `width` is {width}: {change}.")
        matrix.resize(len(y), first + width)
        written = array_labels(y, len(y), f"{path}: the label")
        names = class_names(written.texts, self.options.unlabelled, written.where, notes)
        labels, classes = numbered(names) if names else (None, [])
        inputs = np.asarray(matrix[:, first:].toarray())
        remembered = {"first_index": first, "width": width, "unlabelled": self.options.unlabelled}
        return Samples(inputs=inputs, labels=labels, classes=classes, notes=notes, remembered=remembered)
