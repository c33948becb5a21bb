"""The job of `ouda adapt`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ouda_core.deploy import health_log
from ouda_core.deploy.ahead import Received
from ouda_core.deploy.answers import Answers, Report
from ouda_core.deploy.feed import Batch, Position
from ouda_core.deploy.late_labels import LateLabels
from ouda_core.deploy.request import JobSettings
from ouda_core.engine.arrival import Arrival
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.job import Job
from ouda_core.jobs.snapshots import Snapshots
from ouda_core.saving.model_file import save_model
from ouda_core.serving.pending import id_text
from ouda_core.support.errors import UserError


class Adaptation(Job[Received]):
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
        session = driver.session
        files = {
            "predictions": (out, answers.header()),
            "health": (snapshots.health, health_log.header(session.engine)),
        }
        super().__init__(driver, files, progress)
        self.position = Position(**progress.get("position", {}))
        self.log = health_log.HealthLog(**progress.get("log", {}))
        self.labels = LateLabels(session, labels, settings.label_delay, progress.get("labels", {}))
        self.answers, self._snapshots, self._report = answers, snapshots, report
        self._health_every = settings.health_every
        if settings.max_pending and not named and settings.labels is None:
            raise UserError(
                "max_pending: the samples have only row numbers, which a later job would take for its own. "
                "Give the table a column `id`"
            )
        session.fallback.judge_by(settings.fallback_by or session.fallback.measure)
        pending = session.pending
        pending.set_limit(pending.limit if settings.max_pending is None else settings.max_pending)
        if named and settings.label_delay >= pending.limit > 0:
            raise UserError(
                f"label_delay: labels would come after their ids have expired, as only {pending.limit:,} are "
                "kept. Give a larger `max_pending`"
            )
        wanted = settings.labels is not None or bool(settings.max_pending) or pending.is_used
        self._keeps_all = named and wanted

    def take(self, item: Received) -> None:
        batch, arrival = item
        if batch.names:
            self._adapt(batch, arrival)
        else:
            self.driver.steps += 1
        self.answers.note_skips(batch, self._report)
        self.position = batch.position

    def _adapt(self, batch: Batch, arrival: Arrival) -> None:
        if batch.reset:
            self.driver.session.engine.reset()  # The job keeps its record of the stream.
        names, answers = (
            list(map(id_text, batch.names)) if self._keeps_all or self.labels else (),
            self.answers,
        )
        with self.driver.step(arrival, self._ids(names), with_source=True) as step:
            unknown = step.reply.unknown() if answers.with_unknown else None
            lines = answers.record(batch, step.reply.probabilities, arrival.source_classes(), unknown)
            self.journals["predictions"].write(lines)
        self.tell(step.reply.notices)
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
        is_news = self.answers.total("answers") > self.log.logged or (
            self.labels and not self.labels.finished
        )
        self.tell(self.labels.finish())
        if is_news:
            self._look()

    def tell(self, messages: Iterable[str]) -> None:
        for message in messages:
            self._report(f"Step {self.driver.steps}: {message}")
            self.log.note(message)

    def _look(self) -> None:
        self.tell(self.log.untold(health := self.driver.session.health()))
        line, news = self.log.look(health, self.driver.steps, self.answers)
        self.journals["health"].write(line)
        if news:
            self._report(f"Step {self.driver.steps}: {news}")

    def save_model(self, file: Path) -> None:
        save_model(self.driver.session, file)

    def summary(self) -> list[str]:
        return self.log.summary(self.driver.session.health())

    def save(self) -> None:
        own = {"position": asdict(self.position), "log": self.log.saved(), "labels": self.labels.saved()}
        self._snapshots.take(
            self.driver.steps, self.driver.session, self.progress | own, self.answers.saved()
        )
