"""The job of `ouda adapt`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ouda_core.deploy import health_log
from ouda_core.deploy.answers import Answers, Report
from ouda_core.deploy.feed import Batch, Position
from ouda_core.deploy.late_labels import LateLabels
from ouda_core.deploy.request import JobSettings
from ouda_core.fitting.estimator import health_of
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.job import Job
from ouda_core.jobs.snapshots import Snapshots
from ouda_core.monitoring.pending import id_text
from ouda_core.support.errors import UserError


class Adaptation(Job[Batch]):
    def __init__(
        self,
        driver: Driver,
        out: Path,
        progress: dict[str, Any],
        answers: Answers,
        snapshots: Snapshots,
        report: Report,
        settings: JobSettings,
        labels: dict[str, int],
        *,
        named: bool,
    ) -> None:
        """`named` says whether the samples have names that outlast the job, as their row numbers do not."""
        engine = driver.engine
        files = {
            "predictions": (out, answers.header()),
            "health": (snapshots.health, health_log.header(engine)),
        }
        super().__init__(driver, files, progress)
        self.position = Position(**progress.get("position", {}))
        self.log = health_log.HealthLog(**progress.get("log", {}))
        self.labels = LateLabels(engine, labels, settings.label_delay, progress.get("labels", {}))
        self.answers, self._snapshots, self._report = answers, snapshots, report
        self._health_every = settings.health_every
        if settings.max_pending and not named and settings.labels is None:
            raise UserError(
                "max_pending: the samples have only row numbers, which a later job would take for its own. "
                "Give the table a column `id`"
            )
        pending = engine.watch.pending
        pending.set_limit(pending.limit if settings.max_pending is None else settings.max_pending)
        if named and settings.label_delay >= pending.limit > 0:
            raise UserError(
                f"label_delay: labels would come after their ids have expired, as only {pending.limit:,} are "
                "kept. Give a larger `max_pending`"
            )
        wanted = settings.labels is not None or bool(settings.max_pending) or engine.watch.pending.is_used
        self._keeps_all = named and wanted

    def take(self, item: Batch) -> None:
        if item.names:
            self._adapt(item)
        else:
            self.driver.steps += 1
        self.answers.note_skips(item, self._report)
        self.position = item.position

    def _adapt(self, item: Batch) -> None:
        if item.reset:
            self.driver.engine.reset(keep_watch=True)
        names = list(map(id_text, item.names)) if self._keeps_all or self.labels else ()
        batch, answers = self.driver.engine.receive(item.inputs), self.answers
        batch.known_classes = item.source_classes
        with self.driver.step(batch, self._ids(names), with_source=True) as step:
            self.journals["predictions"].write(
                answers.record(item, step.probabilities, batch.source_classes())
            )
            self.tell(step.outcome.messages)
        answered = answers.total("answers")
        self.tell(self.labels.after(names, answered))
        if answered - self.log.logged >= self._health_every:
            self._look()

    def _ids(self, names: Sequence[str]) -> Sequence[str | None] | None:
        if self._keeps_all:
            return names
        ids = [name if name in self.labels else None for name in names] if self.labels else []
        return ids if any(ids) else None

    def end(self) -> None:
        self.tell(self.labels.finish())
        if self.answers.total("answers") > self.log.logged or self.labels:
            self._look()

    def tell(self, messages: Iterable[str]) -> None:
        for message in messages:
            self._report(f"Step {self.driver.steps}: {message}")
            self.log.note(message)

    def _look(self) -> None:
        line, news = self.log.look(health_of(self.driver.engine), self.driver.steps, self.answers)
        self.journals["health"].write(line)
        if news:
            self._report(f"Step {self.driver.steps}: {news}")

    def save(self) -> None:
        own = {"position": asdict(self.position), "log": self.log.saved(), "labels": self.labels.saved()}
        self._snapshots.take(self.driver.steps, self.driver.engine, self.progress | own, self.answers.saved())
