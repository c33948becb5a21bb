"""The one way of a batch, under `ouda run`, `ouda adapt` and `Adapter`: adapt, record, tell the observers."""

import math
import platform
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ouda_core.engine.arrival import Arrival
from ouda_core.engine.engine import Engine
from ouda_core.engine.loop import Outcome
from ouda_core.engine.serving import serve
from ouda_core.registry.catalogue import Observers
from ouda_core.support.versions import RESULT_FORMAT, VERSION


@dataclass
class Step:
    number: int
    outcome: Outcome
    classes: tuple[str, ...]

    @cached_property
    def probabilities(self) -> Tensor:
        return self.outcome.logits.softmax(1).cpu()

    @cached_property
    def source_predictions(self) -> Tensor:
        """Set by a caller that knows them already."""
        return self.outcome.source_logits().softmax(1).cpu().argmax(1)

    @cached_property
    def record(self) -> dict[str, Any]:
        """Made on demand, as it costs the source model's answer. The caller may add to it."""
        confidences, online = self.probabilities.max(1)
        found, counts = (each.tolist() for each in torch.unique(online, return_counts=True))
        notices = self.outcome.messages
        return {
            "step": self.number,
            "samples": len(online),
            "losses": {name: float(value) for name, value in self.outcome.losses.items()},
            "confidence": float(confidences.mean()),
            "agreement": float((online == self.source_predictions).float().mean()),
            "predicted": {self.classes[each]: count for each, count in zip(found, counts, strict=True)},
            **({"notices": notices} if notices else {}),
            # Only a run has the probes that measure these, but observers count on the keys.
            "source_drift": math.nan,
            "target_drift": math.nan,
        }


@dataclass
class Driver:
    engine: Engine
    observers: Observers
    folder: Path | None = None
    """For the observers' files. Without one, the first observer to be told gets a new one."""
    steps: int = 0
    watched: bool = True
    """False in a run, which has an evaluator instead, and where a batch may come as the trunk's output."""

    @contextmanager
    def step(
        self, batch: Arrival, ids: Sequence[str | None] | None = None, *, with_source: bool = False
    ) -> Iterator[Step]:
        """Adapt to the batch. The observers are told after the caller has written down its answers."""
        engine = self.engine
        outcome = serve(engine, batch, ids, with_source=with_source) if self.watched else engine.step(batch)
        step = Step(self.steps + 1, outcome, engine.blueprint.classes)
        self.steps += 1
        yield step
        if self.observers.listen_to("ouda_step_finished"):
            self.observers.tell("ouda_step_finished", folder=self._made_folder(), record=step.record)

    def result(self, *, stream: str, samples: int, notes: list[str]) -> dict[str, Any]:
        """What can be said of any stream, with or without labels and a source."""
        blueprint = self.engine.blueprint
        return {
            "format": RESULT_FORMAT,
            "versions": {
                "ouda": VERSION,
                "torch": str(torch.__version__),
                "python": platform.python_version(),
            },
            "device": self.engine.device.type,
            "method": blueprint.method.label,
            "stream": stream,
            "source_used": blueprint.method.uses_source,
            "classes": list(blueprint.classes),
            "notes": notes,
            "steps": self.steps,
            "samples": samples,
            **({"late_labels": labelled} if (labelled := self.engine.watch.comparison.samples) else {}),
        }

    def finish(self, result: Mapping[str, Any]) -> None:
        if self.observers.listen_to("ouda_run_finished"):
            self.observers.tell("ouda_run_finished", folder=self._made_folder(), result=result)

    def _made_folder(self) -> Path:
        self.folder = self.folder or Path(tempfile.mkdtemp(prefix="ouda-"))
        return self.folder
