"""A pass over a stream that can be killed at any moment and go on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from ouda_core.jobs.checkpoints import Schedule, Stopped
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.journal import Journal
from ouda_core.support.errors import UserError
from ouda_core.support.progress import tracked

Item = TypeVar("Item")


class Job(ABC, Generic[Item]):
    """`files` has the path and the header of each journal, by name.

    `progress` goes into each checkpoint, and comes from one when the job resumes. Beside the job's own
    entries it holds the `step`, and each journal's length under its name.
    """

    def __init__(
        self, driver: Driver, files: Mapping[str, tuple[Path, str]], progress: dict[str, Any]
    ) -> None:
        self.driver = driver
        self.progress: dict[str, Any] = dict.fromkeys(("step", *files), 0) | progress
        self.journals: dict[str, Journal] = {}
        self._files = files
        driver.steps = self.progress["step"]

    @abstractmethod
    def take(self, item: Item) -> None:
        """Take one step through the driver, and write its answers to the journals."""

    @abstractmethod
    def save(self) -> None:
        """Write the session and `progress` as a checkpoint."""

    def end(self) -> None:
        """The stream has ended, and the journals are still open."""

    def follow(self, items: Iterator[Item], steps: int | None, checkpoint_seconds: float) -> None:
        """`items` are those that are left, of about `steps` in all."""
        schedule = Schedule(checkpoint_seconds)
        with schedule.catching_signals(), ExitStack() as stack:
            items = schedule.until_stopped(items)
            # Before the journals are cut back, so that a refusal to resume leaves them as they are.
            first = list(islice(items, 1))
            for name, (file, header) in self._files.items():
                self.journals[name] = stack.enter_context(Journal(file, self.progress[name], header))
            written = self.driver.replies
            try:
                for item in tracked(chain(first, items), "Adapting", steps and steps - self.driver.steps):
                    self.take(item)
                    written = self.driver.replies
                    if schedule.due() and not schedule.stopping:
                        self._checkpoint()
            except UserError as error:
                # After a step whose answers were not written, only the last checkpoint is sound.
                if self.driver.replies != written:
                    raise
                self._checkpoint()
                raise UserError(f"{error}\nThe work so far is kept: add --resume to go on.") from error
            if not schedule.stopping:
                self.end()
            self._checkpoint()
        if schedule.stopping:
            done = f"{self.driver.steps:,}" + (f" of {steps:,}" if steps else "")
            raise Stopped(f"Stopped after step {done}. To go on, add --resume to the command.")

    def _checkpoint(self) -> None:
        self.progress |= {name: journal.sync() for name, journal in self.journals.items()}
        self.progress["step"] = self.driver.steps
        self.save()
