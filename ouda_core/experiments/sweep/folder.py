"""The files of a sweep: `sweep.json`, and a run folder for each trial."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ouda_core.experiments.run_folder import RunFolder
from ouda_core.experiments.sweep.trials import Trial
from ouda_core.support.errors import UserError
from ouda_core.support.files import write_text

FORMAT = 1
"""Of `sweep.json` and `trial.json`."""
_STAMP, _ERROR = "trial.json", "error.txt"


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def of(self, trial: Trial) -> Path:
        return self.path / "trials" / trial.name

    @contextmanager
    def locked(self) -> Iterator[None]:
        if RunFolder(self.path).result.exists():
            raise UserError(f"{self.path} holds a single run: give the sweep a folder of its own")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout as error:
            raise UserError(f"another sweep is writing to {self.path}") from error
        except OSError as error:
            raise UserError(f"{self.path} cannot be used as a sweep's folder: {error.strerror}") from error
        with lock:
            self._refuse_another_format()
            yield

    def _refuse_another_format(self) -> None:
        index = self.path / "sweep.json"
        try:
            newer = index.exists() and json.loads(index.read_bytes())["format"] > FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{index} is not a sweep's index: delete it, or use another folder") from error
        if newer:
            raise UserError(f"{index} has a format newer than this ouda: upgrade it")

    def is_current(self, trial: Trial) -> bool:
        """Whether what the trial's folder holds was made by the trial as it is now."""
        stamp = self.of(trial) / _STAMP
        return stamp.exists() and stamp.read_bytes() == _stamp(trial).encode()

    def has_result(self, trial: Trial) -> bool:
        return RunFolder(self.of(trial)).result.exists()

    def lay_out(self, trials: Sequence[Trial]) -> None:
        """Empty the folders of changed trials, and only then list the trials."""
        for trial in trials:
            folder = self.of(trial)
            folder.mkdir(parents=True, exist_ok=True)
            if not self.is_current(trial):
                for file in RunFolder(folder).files():
                    file.unlink()
                write_text(folder / _STAMP, _stamp(trial))
            for file in [folder / _ERROR, *folder.glob(".*.partial")]:
                file.unlink(missing_ok=True)
        listed = [
            {
                "folder": f"trials/{trial.name}",
                "task": trial.task,
                "method": trial.method,
                "seed": trial.config["seed"],
                "settings": trial.settings,
            }
            for trial in trials
        ]
        write_text(
            self.path / "sweep.json", json.dumps({"format": FORMAT, "trials": listed}, indent=2) + "\n"
        )


def mark_failed(folder: Path, error: str) -> None:
    # A plugin's `ouda_run_finished` can fail after the result was written.
    RunFolder(folder).result.unlink(missing_ok=True)
    (folder / _ERROR).write_text(error.rstrip() + "\n", encoding="utf-8", errors="backslashreplace")


def _stamp(trial: Trial) -> str:
    return json.dumps({"format": FORMAT, "fingerprint": trial.fingerprint})
