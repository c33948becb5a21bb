"""The job of `ouda adapt`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ouda_core.deploy.answers import Answers, Report
from ouda_core.deploy.feed import Batch, Position
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.job import Job
from ouda_core.jobs.snapshots import Snapshots


class Adaptation(Job[Batch]):
    def __init__(
        self,
        driver: Driver,
        out: Path,
        progress: dict[str, Any],
        answers: Answers,
        snapshots: Snapshots,
        report: Report,
    ) -> None:
        super().__init__(driver, {"predictions": (out, answers.header())}, progress)
        self.position = Position(**progress.get("position", {}))
        self._answers, self._snapshots, self._report = answers, snapshots, report

    def take(self, item: Batch) -> None:
        if item.names:
            self._adapt(item)
        else:
            self.driver.steps += 1
        self._answers.note_skips(item, self._report)
        self.position = item.position

    def _adapt(self, item: Batch) -> None:
        if item.reset:
            self.driver.engine.reset()
        batch = self.driver.engine.receive(item.inputs)
        # First, so that a batch which the source model cannot answer changes nothing.
        source_logits = batch.source_logits()
        with self.driver.step(batch) as step:
            self.journals["predictions"].write(self._answers.record(item, step.outcome.logits, source_logits))
            for _, notice in step.outcome.notices:
                self._report(f"Step {step.number}: {notice.message}")

    def save(self) -> None:
        progress = self.progress | {"position": asdict(self.position)}
        self._snapshots.take(self.driver.steps, self.driver.engine, progress, self._answers.counts)
