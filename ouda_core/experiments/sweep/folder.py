"""The files of a sweep: `sweep.json`, and a run folder for each trial."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ouda_core.experiments.run_folder import RunFolder
from ouda_core.experiments.sweep.trials import Trial
from ouda_core.support.errors import UserError
from ouda_core.support.files import lock_for, write_text
from ouda_core.support.versions import SWEEP_FORMAT, read_versioned

_STAMP, _ERROR = "trial.json", "error.txt"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.index, self.outdated = path, path / "sweep.json", path / "outdated"

    def of(self, trial: Trial) -> Path:
        return self.path / "trials" / trial.name

    @contextmanager
    def locked(self) -> Iterator[None]:
        if RunFolder(self.path).result.exists():
            raise UserError(f"{self.path} holds a single run: give the sweep a folder of its own")
        with lock_for("sweep", self.path, self.path / ".lock"):
            if self.index.exists():
                read_versioned(self.index, SWEEP_FORMAT, "Delete it, or use another folder")
            yield

    def is_current(self, trial: Trial) -> bool:
        """Whether what the trial's folder holds was made by the trial as it is now."""
        stamp = self.of(trial) / _STAMP
        return stamp.exists() and stamp.read_bytes() == _stamp(trial).encode()

    def has_result(self, trial: Trial) -> bool:
        return RunFolder(self.of(trial)).result.exists()

    def lay_out(self, trials: Sequence[Trial]) -> None:
        """Set aside what changed trials have left, and only then list the trials."""
        changed = [trial for trial in trials if not self.is_current(trial)]
        if outdated := [trial for trial in changed if RunFolder(self.of(trial)).files()]:
            self._set_aside(outdated)
        for trial in changed:
            self.of(trial).mkdir(parents=True, exist_ok=True)
            write_text(self.of(trial) / _STAMP, _stamp(trial))
        for folder in map(self.of, trials):
            for file in [folder / _ERROR, *folder.glob(".*.partial")]:
                file.unlink(missing_ok=True)
        self._write_index(trials)

    def _set_aside(self, trials: Sequence[Trial]) -> None:
        """As a sweep's folder of its own, so that `ouda report` still reads it."""
        places = (self.outdated / str(number) for number in count(1))
        aside = SweepFolder(next(place for place in places if not place.exists()))
        (aside.path / "trials").mkdir(parents=True)
        aside._write_index(trials)
        for trial in trials:
            self.of(trial).rename(aside.of(trial))

    def _write_index(self, trials: Sequence[Trial]) -> None:
        listed = [
            {
                "folder": f"trials/{trial.name}",
                "task": trial.task,
                "method": trial.method,
                "seed": trial.config["seed"],
                "settings": trial.settings,
                **({"without": trial.without} if trial.without else {}),
            }
            for trial in trials
        ]
        write_text(self.index, json.dumps({"format": SWEEP_FORMAT, "trials": listed}, indent=2) + "\n")


def mark_failed(folder: Path, error: str) -> None:
    # A plugin's `ouda_run_finished` can fail after the result was written.
    RunFolder(folder).result.unlink(missing_ok=True)
    (folder / _ERROR).write_text(error.rstrip() + "\n", encoding="utf-8", errors="backslashreplace")


def _stamp(trial: Trial) -> str:
    return json.dumps({"format": SWEEP_FORMAT, "fingerprint": trial.fingerprint})
