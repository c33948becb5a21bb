"""The one way of a batch, under `ouda run`, `ouda adapt` and `Adapter`: adapt, record, tell the observers."""

import math
import platform
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from ouda_core.engine.arrival import Arrival
from ouda_core.registry.catalogue import Observers
from ouda_core.serving.session import Ids, Response, Session
from ouda_core.support.versions import RESULT_FORMAT, VERSION


@dataclass
class Step:
    number: int
    batch: Arrival
    reply: Response
    classes: tuple[str, ...]

    @cached_property
    def record(self) -> dict[str, Any]:
        """Made on demand, as it costs the source model's answer. The caller may add to it."""
        confidences, online = self.reply.probabilities.max(1)
        found, counts = (each.tolist() for each in torch.unique(online, return_counts=True))
        notices, outcome = self.reply.notices, self.reply.outcome
        numbers = {
            label: {name: float(value) if math.isfinite(value) else None for name, value in own.items()}
            for label, own in outcome.numbers.items()
        }
        return {
            "step": self.number,
            "samples": len(online),
            "losses": {name: float(value) for name, value in outcome.losses.items()},
            **({"numbers": numbers} if numbers else {}),
            **({"undone": True} if outcome.undone else {}),
            "confidence": float(confidences.mean()),
            "agreement": float((online == torch.from_numpy(self.batch.source_classes())).float().mean()),
            "predicted": {self.classes[each]: count for each, count in zip(found, counts, strict=True)},
            **({"notices": notices} if notices else {}),
            # Only a run has the probes that measure these, but observers count on the keys.
            "source_drift": math.nan,
            "target_drift": math.nan,
        }


@dataclass
class Driver:
    session: Session
    observers: Observers
    folder: Path | None = None
    """For the observers' files. Without one, the first observer to be told gets a new one."""
    steps: int = 0
    replies: int = 0
    """Handed to the caller, including those of steps that then failed."""

    @contextmanager
    def step(self, batch: Arrival, ids: Ids | None = None, *, with_source: bool = False) -> Iterator[Step]:
        """Adapt to the batch. The observers are told after the caller has written down its answers."""
        with self.session.step(batch, ids, with_source=with_source) as reply:
            self.replies += 1
            yield (step := Step(self.steps + 1, batch, reply, self.session.engine.blueprint.classes))
            if self.observers.listen_to("ouda_step_finished"):
                self.observers.tell("ouda_step_finished", folder=self._made_folder(), record=step.record)
        self.steps += 1

    def result(self, *, stream: str, samples: int, notes: list[str]) -> dict[str, Any]:
        """What can be said of any stream, with or without labels and a source."""
        blueprint = self.session.engine.blueprint
        return {
            "format": RESULT_FORMAT,
            "versions": {
                "ouda": VERSION,
                "torch": str(torch.__version__),
                "python": platform.python_version(),
            },
            "device": self.session.engine.device.type,
            "method": blueprint.method.label,
            "stream": stream,
            "source_used": blueprint.method.uses_source,
            "classes": list(blueprint.classes),
            "notes": notes,
            "steps": self.steps,
            "samples": samples,
            **({"late_labels": labelled} if (labelled := self.session.scores.comparison.samples) else {}),
        }

    def finish(self, result: Mapping[str, Any]) -> None:
        if self.observers.listen_to("ouda_run_finished"):
            self.observers.tell("ouda_run_finished", folder=self._made_folder(), result=result)

    def _made_folder(self) -> Path:
        self.folder = self.folder or Path(tempfile.mkdtemp(prefix="ouda-"))
        return self.folder
