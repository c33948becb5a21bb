"""Every trial is validated, named and fingerprinted before the first one runs."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.document import Origin
from ouda_core.config.plan import Data, RunPlan
from ouda_core.experiments.sweep.expansion import Cell, expand, require_room
from ouda_core.experiments.sweep.provenance import Provenance
from ouda_core.experiments.sweep.reading import SweepFile
from ouda_core.experiments.sweep.shelf import Shelf
from ouda_core.fitting.stage import build_network
from ouda_core.support.errors import UserError
from ouda_core.support.hashing import fingerprint
from ouda_core.support.isolation import choose_device
from ouda_core.support.progress import tracked
from ouda_core.support.versions import VERSION

_WITHOUT_EFFECT = ("source", "target", "test", "plugins", "device", "cache", "checkpoint_seconds")


@dataclass(frozen=True)
class Trial:
    task: str
    method: str
    without: str | None
    """The part that an ablation has taken from the method."""
    settings: dict[str, Any]
    config: dict[str, Any]
    """Resolved, with absolute paths, so that it means the same in any process."""
    fingerprint: str
    """Of all that decides the result."""
    blueprint: Blueprint
    model: str
    """The same for trials that share a source model."""
    features: str
    """The same for trials that also share the trunk's output."""
    notes: list[str]

    @property
    def _full_method(self) -> str:
        return f"{self.method} without {self.without}" if self.without else self.method

    @property
    def label(self) -> str:
        settings = [f"{key}={value}" for key, value in self.settings.items()]
        return ", ".join([self.task, self._full_method, *settings, f"seed {self.config['seed']}"])

    @property
    def name(self) -> str:
        """Readable, and with a digest because different labels can be spelt alike in a file's name."""
        words = [
            self.task,
            self._full_method,
            *(f"{key.rpartition('.')[2]}-{value}" for key, value in self.settings.items()),
        ]
        readable = "_".join(re.sub(r"[^A-Za-z0-9.]+", "-", word).strip("-.") or "x" for word in words)
        digest = fingerprint([self.task, self._full_method, self.settings])[:6]
        return f"{readable[:100]}_seed{self.config['seed']}_{digest}"


def plan_trials(sweep: SweepFile) -> list[Trial]:
    planner = _Planner(local=sweep.settings.resources.launcher == "local")
    trials = []
    for cell in tracked(list(expand(sweep)), "Checking"):
        try:
            trials.append(planner.trial(cell))
        except UserError as error:
            labels = [cell.task, cell.method, *(f"{key}={value}" for key, value in cell.settings.items())]
            where = ", ".join(label for label in labels if label)
            raise UserError(f"{error}\nIn the trial {where}." if where else str(error)) from error
        if sweep.ablates(cell.method):
            trials[-1:] = planner.ablation(cell, trials[-1])
            require_room(sweep, len(trials))
    names = set()
    for trial in trials:
        if trial.name in names:
            raise sweep.document.error(
                (), f"the trial {trial.label} is there twice: remove one from the grid"
            )
        names.add(trial.name)
    return trials


class _Planner:
    def __init__(self, *, local: bool) -> None:
        self._local = local
        self._shelf, self._provenance = Shelf(), Provenance()
        self._built: set[str] = set()

    def trial(self, cell: Cell) -> Trial:
        plan = self._shelf.plan(cell.document)
        config = plan.as_config()
        if self._local:
            choose_device(plan.config.device)
        method = plan.blueprint.method
        source, *others = (
            self._shelf.fingerprint(each) for each in (plan.source, *plan.targets, plan.test) if each
        )
        cut = [method.settings.adapt, method.settings.head, method.settings.statistics]
        self._check_network(plan, fingerprint([source, config["backbone"], cut, method.views]))
        training = ("backbone", "hold_out", "seed", "device", "cache")
        model = fingerprint([source, *(config[key] for key in training)])
        deciding = {key: value for key, value in config.items() if key not in _WITHOUT_EFFECT}
        data = [source, others, plan.test is not None]
        return Trial(
            task=cell.task or f"{_title(plan.source)}→{'+'.join(map(_title, plan.targets))}",
            method=cell.method or method.label,
            without=cell.without,
            settings=cell.settings,
            config=config,
            fingerprint=fingerprint([VERSION, deciding, data, self._provenance.of(plan)]),
            blueprint=plan.blueprint,
            model=model,
            features=fingerprint([model, others, cut]),
            notes=plan.notes,
        )

    def ablation(self, cell: Cell, whole: Trial) -> list[Trial]:
        """The whole method, and then each rest of it that can run."""
        # From the resolved method, so that no default changes with the part.
        rests, notes, resolved = [], list(whole.notes), whole.config["method"]
        places = [(kind, index) for kind in ("aligners", "memories") for index in range(len(resolved[kind]))]
        for part, (kind, index) in zip(whole.blueprint.method.labels, places, strict=True):
            method = resolved | {kind: resolved[kind][:index] + resolved[kind][index + 1 :]}
            document = cell.document.with_values([("method", method, Origin())])
            try:
                rest = self.trial(replace(cell, method=whole.method, document=document, without=part))
            except UserError as error:
                notes.append(f"`{whole.method}` is not run without `{part}`: {error}")
            else:
                rests.append(replace(rest, notes=[]))  # That a part is idle without another is the point.
        return [replace(whole, notes=notes), *rests]

    def _check_network(self, plan: RunPlan, key: str) -> None:
        if key not in self._built:
            build_network(plan.blueprint, load_weights=False)
            self._built.add(key)


def _title(data: Data) -> str:
    options = data.dataset.as_config()
    return str(options.get("part") or PurePath(options.get("path") or data.dataset.name).stem)
