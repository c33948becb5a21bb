"""The job of `ouda adapt --by`. Its step is a block of rows, which is answered whole or not at all."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ouda_core.deploy import health_log
from ouda_core.deploy.answers import Answers, Report
from ouda_core.deploy.feed import Batch, Position
from ouda_core.deploy.partitions import Partition, Workers, dealt
from ouda_core.deploy.request import Request
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.job import Job
from ouda_core.jobs.snapshots import Snapshots
from ouda_core.keyed.file import stored
from ouda_core.keyed.session import KeyedSession
from ouda_core.keyed.shelf import Shelf
from ouda_core.saving.model_file import save_model

# Thousands of keys may each have the same to say.
_MOST_NOTICES = 20
_NAMED_KEYS = 5


class ByKey(Job[Batch]):
    def __init__(
        self,
        driver: Driver,
        out: Path,
        progress: dict[str, Any],
        answers: Answers,
        snapshots: Snapshots,
        report: Report,
        request: Request,
        session: KeyedSession,
        shelf: Shelf,
        batch_size: int,
        workers: Workers | None,
    ) -> None:
        """The driver's session is where each new key starts, and takes no step itself."""
        files = {
            "predictions": (out, answers.header(keys=True)),
            "health": (snapshots.health, health_log.header(driver.session.engine, by=request.by)),
        }
        super().__init__(driver, files, progress)
        self.position = Position(**progress.get("position", {}))
        self.answers, self._snapshots, self._report = answers, snapshots, report
        self._request, self._shelf, self._batch_size = request, shelf, batch_size
        self._session, self._told = session, 0
        self._workers: Workers = workers or (lambda parts: (each.answered(self._session) for each in parts))

    def take(self, item: Batch) -> None:
        assert item.keys is not None
        keys, inputs = item.keys, item.inputs
        answered = self._session.empty.blank(len(keys))
        with self._shelf.lent(dict.fromkeys(keys), self._session.new) as states:
            places, partitions = list(dealt(keys, self._request.settings.partitions)), []
            for rows in places:
                own = [keys[row] for row in rows]
                partitions.append(
                    Partition(inputs[rows], own, {key: states[key] for key in own}, self._batch_size)
                )
            for rows, (part, after) in zip(places, self._workers(partitions), strict=True):
                answered.write(rows, part)
                states.update(after)
        assert answered.source is not None
        self.journals["predictions"].write(
            self.answers.record(item, answered.probabilities, answered.source, answered.unknown)
        )
        self.position, self.driver.steps = item.position, self.driver.steps + 1
        look = {"step": self.driver.steps, "answered": self.answers.total("answers")}
        self.journals["health"].write(json.dumps(look | {"alarms": self._alarms()}) + "\n")
        self._tell(answered.notices)

    def _alarms(self) -> dict[str, float]:
        return {key: each.drift for key, each in self._shelf.standings.items() if each.alarm}

    def _tell(self, notices: Sequence[str]) -> None:
        for notice in notices:
            if (told := self._told) <= _MOST_NOTICES:
                self._report(notice if told < _MOST_NOTICES else "Further notices of keys are left out.")
            self._told += 1

    def save(self) -> None:
        extra, tensors = stored(self._shelf)
        progress = self.progress | {"position": asdict(self.position)} | extra
        self._snapshots.take(self.driver.steps, self.driver.session, progress, self.answers.saved() | tensors)

    def save_model(self, file: Path) -> None:
        save_model(self.driver.session, file, *stored(self._shelf))

    def summary(self) -> list[str]:
        health = self._session.health(self._shelf, _NAMED_KEYS)
        if self.driver.session.drift.witness is None:
            return [f"There are {health.keys:,} keys, and their drift is not measured."]
        return [
            f"The alarm is on for {health.alarms:,} of {health.keys:,} keys.",
            *(
                f"`{key}`: the drift is {each.drift:.1f}, where 1 is the limit{health_log.where(each)}."
                for key, each in health.worst.items()
                if each.alarm
            ),
        ]
