"""Files that grow step by step, and are cut back to a checkpoint's length when a job resumes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from torch import Tensor

from ouda_core.support.errors import UserError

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


def prediction_rows(
    names: Sequence[str], probabilities: Tensor, source_predictions: Tensor, classes: Sequence[str]
) -> list[list[str]]:
    confidences, predictions = probabilities.max(1)
    columns = zip(names, predictions.tolist(), confidences.tolist(), source_predictions.tolist(), strict=True)
    return [[name, classes[answer], f"{sure:.6f}", classes[source]] for name, answer, sure, source in columns]
