"""A pass over a feed that can be killed at any moment and go on."""

from dataclasses import asdict, dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ouda_core.deploy.answers import Answers, Report
from ouda_core.deploy.feed import Batch, Feed, Position
from ouda_core.engine.engine import Engine
from ouda_core.jobs.checkpoints import Schedule, Stopped
from ouda_core.jobs.journal import Journal
from ouda_core.jobs.snapshots import Snapshots
from ouda_core.saving.model_file import ModelFile
from ouda_core.support.errors import UserError
from ouda_core.support.progress import tracked


@dataclass
class Adaptation:
    engine: Engine
    answers: Answers
    snapshots: Snapshots
    constants: dict[str, Any]
    report: Report
    steps: int = 0
    position: Position = field(default_factory=Position)
    length: int = 0
    """Of the CSV at the last checkpoint."""

    def checkpoint(self, journal: Journal | None = None) -> None:
        self.length = journal.sync() if journal else 0
        progress = {"step": self.steps, "position": asdict(self.position), "predictions": self.length}
        self.snapshots.take(self.steps, self.engine, self.constants | progress, self.answers.counts)

    def restore(self, saved: ModelFile) -> None:
        progress, self.answers.counts = saved.extra
        self.steps, self.length = progress["step"], progress["predictions"]
        self.position = Position(**progress["position"])

    def follow(self, feed: Feed, out: Path, schedule: Schedule) -> None:
        with schedule.catching_signals():
            batches = schedule.until_stopped(feed.batches(self.position))
            # Before the CSV is cut back, so that a refusal to resume leaves it as it is.
            first = list(islice(batches, 1))
            with Journal(out, self.length) as journal:
                if self.length == 0:
                    journal.write(self.answers.header())
                try:
                    for batch in tracked(
                        chain(first, batches), "Adapting", feed.steps and feed.steps - self.steps
                    ):
                        journal.write(self._step(batch))
                        if schedule.due() and not schedule.stopping:
                            self.checkpoint(journal)
                except UserError as error:
                    self.checkpoint(journal)
                    raise UserError(f"{error}\nThe work so far is kept: add --resume to go on.") from error
                self.checkpoint(journal)
        if schedule.stopping:
            raise Stopped(f"Stopped after step {self.steps:,}. To go on, add --resume to the command.")

    def _step(self, batch: Batch) -> str:
        engine, rows = self.engine, ""
        if batch.names:
            if batch.reset:
                engine.reset()
            outputs = engine.trunk(batch.inputs)
            source_logits = engine.answer(outputs, fitted=True).logits
            outcome = engine.step(outputs, batch.inputs)
            rows = self.answers.record(batch, outcome.logits, source_logits)
            for _, notice in outcome.notices:
                self.report(f"Step {self.steps + 1}: {notice.message}")
        self.answers.note_skips(batch, self.report)
        self.steps, self.position = self.steps + 1, batch.position
        return rows
