"""A job's answers: rows of its CSV, and counts for its summary."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ouda_core.deploy.feed import Batch
from ouda_core.evaluation.scores import tally
from ouda_core.jobs.journal import PREDICTION_COLUMNS, prediction_lines
from ouda_core.support.spreadsheet import csv_lines

Report = Callable[[str], None]
"""Tells the user something at once."""


class Answers:
    def __init__(
        self,
        classes: Sequence[str],
        probabilities: bool,
        saved: Mapping[str, Tensor] | None = None,
        *,
        unknown: bool = False,
    ) -> None:
        """`probabilities` says whether each class's probability is written too, and `unknown` that score."""
        self.classes, self._probabilities, self.with_unknown = classes, probabilities, unknown
        self.counts = {name: np.zeros(len(classes), np.int64) for name in ("answers", "lost", "gained")}
        """By class: the `answers` of the source model, and how many of them adaptation has `lost` and
        `gained`; with labels, a tally each for `source_only` and `adapted`. Also the images `skipped`."""
        self.counts |= {name: each.numpy() for name, each in (saved or {}).items()}

    def saved(self) -> dict[str, Tensor]:
        return {name: torch.as_tensor(each) for name, each in self.counts.items()}

    def header(self, *, keys: bool = False) -> str:
        each_class = [f"p({name})" for name in self.classes] if self._probabilities else []
        return csv_lines(
            [[*PREDICTION_COLUMNS, *["unknown"] * self.with_unknown, *each_class, *["key"] * keys]]
        )

    def record(
        self, batch: Batch, probabilities: Tensor, source: np.ndarray, unknown: np.ndarray | None = None
    ) -> str:
        """Count the batch's answers, and return its rows."""
        adapted = probabilities.numpy().argmax(1)
        changed = adapted != source
        for name, answers in (("answers", source), ("lost", source[changed]), ("gained", adapted[changed])):
            self._add(name, np.bincount(answers, minlength=len(self.classes)))
        if batch.labels is not None:
            for name, answers in (("source_only", source), ("adapted", adapted)):
                self._add(
                    name, tally(torch.tensor(answers), torch.tensor(batch.labels), len(self.classes)).numpy()
                )
        return prediction_lines(
            batch.names,
            probabilities.numpy(),
            source,
            self.classes,
            each_class=self._probabilities,
            unknown=unknown,
            keys=batch.keys,
        )

    def note_skips(self, batch: Batch, report: Report) -> None:
        for cause in batch.skipped:
            report(f"Skipped: {cause}")
            self._add("skipped", np.array(1))

    def _add(self, name: str, counts: np.ndarray) -> None:
        self.counts[name] = self.counts.get(name, 0) + counts

    def total(self, name: str) -> int:
        return int(self.counts[name].sum()) if name in self.counts else 0
