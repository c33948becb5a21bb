"""A job's answers: rows of its CSV, and counts for its summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ouda_core.deploy.feed import Batch
from ouda_core.evaluation.scores import tally
from ouda_core.jobs.journal import PREDICTION_COLUMNS, prediction_rows
from ouda_core.support.spreadsheet import csv_lines

Report = Callable[[str], None]
"""Tells the user something at once."""


@dataclass
class Answers:
    classes: Sequence[str]
    probabilities: bool
    """Whether each class's probability is written too."""
    counts: dict[str, Tensor] = field(default_factory=dict)
    """By class: the `answers` of the source model, and how many of them adaptation has `lost` and `gained`;
    with labels, a tally each for `source_only` and `adapted`. Also the number of images `skipped`."""

    def header(self) -> str:
        each_class = [f"p({name})" for name in self.classes] if self.probabilities else []
        return csv_lines([[*PREDICTION_COLUMNS, *each_class]])

    def record(self, batch: Batch, logits: Tensor, source_logits: Tensor) -> str:
        """Count the batch's answers, and return its rows."""
        probabilities = logits.softmax(1).cpu()
        adapted, source = probabilities.max(1).indices, source_logits.softmax(1).cpu().max(1).indices
        changed = adapted != source
        for name, answers in (("answers", source), ("lost", source[changed]), ("gained", adapted[changed])):
            self._add(name, torch.bincount(answers, minlength=len(self.classes)))
        if batch.labels is not None:
            for name, answers in (("source_only", source), ("adapted", adapted)):
                self._add(name, tally(answers, torch.as_tensor(batch.labels), len(self.classes)))
        rows = prediction_rows(batch.names, probabilities, source, self.classes)
        if self.probabilities:
            for row, values in zip(rows, probabilities.tolist(), strict=True):
                row += [f"{value:.9f}" for value in values]
        return csv_lines(rows)

    def note_skips(self, batch: Batch, report: Report) -> None:
        for cause in batch.skipped:
            report(f"Skipped: {cause}")
            self._add("skipped", torch.tensor(1))

    def _add(self, name: str, counts: Tensor) -> None:
        self.counts[name] = self.counts.get(name, 0) + counts

    def total(self, name: str) -> int:
        return int(self.counts[name].sum()) if name in self.counts else 0
