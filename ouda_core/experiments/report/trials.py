"""Reading a sweep: every trial that it planned, finished or not."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from ouda_core.experiments.report.runs import Run
from ouda_core.support.errors import UserError
from ouda_core.support.versions import SWEEP_FORMAT, read_versioned


class Setting(NamedTuple):
    key: str
    short_key: str
    value: str


class Variant(NamedTuple):
    """A method at one point of its grid: a row of a table, a line of a plot."""

    method: str
    settings: tuple[Setting, ...]

    @property
    def settings_text(self) -> str:
        return ", ".join(f"{each.short_key}={each.value}" for each in self.settings)

    @property
    def names_the_baseline(self) -> bool:
        """A sweep may run source-only as a method, and then it should not be shown twice."""
        return re.fullmatch(r"source[ _-]only", str(self), re.IGNORECASE) is not None

    def __str__(self) -> str:
        return f"{self.method} ({self.settings_text})" if self.settings else self.method


@dataclass(frozen=True, kw_only=True)
class Trial:
    folder: str
    task: str
    variant: Variant
    seed: int
    run: Run | None = None
    state: str = "finished"
    cause: str = ""
    whole: str = ""
    """In an ablation, the method that this one lacks a part of."""

    @property
    def lost_steps(self) -> bool:
        return bool(self.run and self.run.undone_steps)


class _Planned(BaseModel, coerce_numbers_to_str=True):
    folder: str
    task: str
    method: str
    seed: int
    settings: dict[str, Any]
    without: str = ""


class _Index(BaseModel):
    trials: list[_Planned]


def read_trials(index: Path) -> list[Trial]:
    way_out = "Delete it, and `ouda sweep` writes it anew"
    try:
        planned = _Index.model_validate(read_versioned(index, SWEEP_FORMAT, way_out)).trials
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise UserError(f"{index} cannot be read: {place}: {fault['msg']}. {way_out}") from error
    if not planned:
        raise UserError(f"{index} lists no trials")
    short_keys = _shortened(key for each in planned for key in each.settings)
    return [_trial(index.parent, each, short_keys) for each in planned]


def _shortened(keys: Iterable[str]) -> dict[str, str]:
    """The last two parts of each dotted key, unless another key ends in the same way."""
    endings = {key: ".".join(key.split(".")[-2:]) for key in keys}
    uses = Counter(endings.values())
    return {key: ending if uses[ending] == 1 else key for key, ending in endings.items()}


def _trial(root: Path, planned: _Planned, short_keys: Mapping[str, str]) -> Trial:
    settings = tuple(
        Setting(
            key, short_keys[key], value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
        for key, value in planned.settings.items()
    )
    outcome, variant = _outcome(root / planned.folder), Variant(planned.method, settings)
    if planned.without:
        outcome["whole"] = planned.method
        variant = Variant(f"{planned.method} without {planned.without}", settings)
    return Trial(folder=planned.folder, task=planned.task, variant=variant, seed=planned.seed, **outcome)


def _outcome(folder: Path) -> dict[str, Any]:
    if (folder / "result.json").exists():
        try:
            return {"run": Run(folder)}
        except UserError as error:
            return {"state": "unreadable", "cause": str(error)}
    if (folder / "error.txt").exists():
        lines = (folder / "error.txt").read_text(encoding="utf-8", errors="replace").strip().splitlines()
        return {"state": "failed", "cause": _cause(lines)[:300]}
    return {"state": "pending"}


def _cause(lines: list[str]) -> str:
    """A message begins with its cause, and a traceback ends with it."""
    if lines and lines[0].startswith("Traceback"):
        last_frame = max((place for place, line in enumerate(lines) if line.startswith("  File ")), default=0)
        lines = [line for line in lines[last_frame + 1 :] if not line.startswith(" ")]
    return lines[0] if lines else ""
