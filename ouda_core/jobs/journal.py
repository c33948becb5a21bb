"""Files that grow step by step, and are cut back to a checkpoint's length when a job resumes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from ouda_core.support.errors import UserError
from ouda_core.support.spreadsheet import as_text, plain_csv_lines

PREDICTION_COLUMNS = ("sample", "prediction", "confidence", "source_prediction")


class Journal:
    def __init__(self, file: Path, length: int = 0, header: str = "") -> None:
        if length and (not file.exists() or file.stat().st_size < length):
            raise UserError(f"{file} is shorter than at the checkpoint: start anew with --overwrite")
        self._stream = file.open("ab")
        self._stream.truncate(length)
        if length == 0:
            self.write(header)

    def write(self, text: str) -> None:
        self._stream.write(text.encode(errors="backslashreplace"))
        self._stream.flush()

    def sync(self) -> int:
        """Make what was written durable, and return its length."""
        os.fsync(self._stream.fileno())
        return os.fstat(self._stream.fileno()).st_size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()


def prediction_lines(
    names: Sequence[str],
    probabilities: np.ndarray,
    source_predictions: np.ndarray,
    classes: Sequence[str],
    *,
    each_class: bool = False,
    unknown: np.ndarray | None = None,
    keys: Sequence[str] | None = None,
) -> str:
    """Rows of the CSV. Any `unknown` score follows, with `each_class` all probabilities, and any key."""
    answers, source = probabilities.argmax(1).tolist(), source_predictions.tolist()
    shown = {each: as_text(classes[each]) for each in {*answers, *source}}
    columns = zip(names, answers, probabilities.max(1).tolist(), source, strict=True)
    rows = [
        [as_text(name), shown[answer], f"{sure:.6f}", shown[before]] for name, answer, sure, before in columns
    ]
    for row, score in zip(rows, unknown.tolist(), strict=True) if unknown is not None else ():
        row.append(f"{score:.4f}")
    for row, values in zip(rows, probabilities.tolist(), strict=True) if each_class else ():
        row += [f"{value:.9f}" for value in values]
    for row, key in zip(rows, keys, strict=True) if keys else ():
        row.append(as_text(key))
    return plain_csv_lines(rows)
