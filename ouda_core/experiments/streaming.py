"""A run's pass over its target: each step answered, scored and described."""

import json
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ouda_core.config.plan import Data, RunPlan
from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.evaluation.details import Details
from ouda_core.evaluation.diagnostics import Diagnostics, usual_probe
from ouda_core.evaluation.evaluator import Evaluator, Labelled
from ouda_core.experiments.run_folder import RunFolder
from ouda_core.inputs.prepare import Prepared
from ouda_core.interfaces.state import under, within
from ouda_core.interfaces.stream import Delivery
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.job import Job
from ouda_core.jobs.journal import PREDICTION_COLUMNS, prediction_lines
from ouda_core.saving.model_file import save_model
from ouda_core.support.rows import Rows, joined
from ouda_core.support.spreadsheet import csv_lines
from ouda_core.trunk.trunk import output_folder


def embed_targets(plan: RunPlan, engine: Engine) -> tuple[Labelled, Labelled | None]:
    def embedded(parts: list[Data], labels: np.ndarray | None, what: str) -> Labelled:
        prepared = [Prepared(each.samples.inputs, engine.network.preprocessing) for each in parts]
        with output_folder(cache=plan.config.cache) as folder:
            outputs = [engine.trunk.over(each.samples.inputs, what, folder) for each in parts]
        return Labelled(joined(outputs), labels, joined([Rows(len(each), each.take) for each in prepared]))

    target = embedded(plan.targets, plan.layout.labels, "target")
    return target, embedded([plan.test], plan.test.samples.labels, "test set") if plan.test else None


class Streaming(Job[Delivery]):
    def __init__(
        self, plan: RunPlan, engine: Engine, source: Source, folder: RunFolder, progress: dict[str, Any]
    ) -> None:
        files = {
            "steps": (folder.steps, ""),
            "predictions": (folder.predictions, csv_lines([PREDICTION_COLUMNS])),
        }
        super().__init__(
            Driver(engine, plan.resolver.registry.observers, folder.path, watched=False), files, progress
        )
        self._plan, self._folder = plan, folder
        self._target, test = embed_targets(plan, engine)
        self._starts = np.cumsum([0, *(len(each.samples) for each in plan.targets)])
        config, deliveries = plan.config, plan.deliveries
        self.evaluator = Evaluator(engine, self._target, plan.layout, deliveries, test, config.evaluate_every)
        self.details = Details(engine, source, self.evaluator, config.snapshots, len(deliveries))
        probe = config.drift_probe or usual_probe(plan.stream.component.options.batch_size)
        self._diagnostics = Diagnostics(engine, source, self.evaluator, plan.monitors, probe)

    def take(self, item: Delivery) -> None:
        engine, rows, started = self.driver.engine, item.rows, time.perf_counter()
        if item.reset:
            engine.reset()
        inputs = self._target.inputs.take(rows) if self._target.inputs and engine.needs_inputs else None
        batch = engine.receive(inputs, self._target.outputs.take(rows))
        unseen = engine.preview(batch).logits.argmax(1).cpu()
        timings, stepping = self.progress["timings"], time.perf_counter()
        with self.driver.step(batch) as step:
            timings["steps"] = timings.get("steps", 0.0) + time.perf_counter() - stepping
            step.source_predictions = self.evaluator.source_predictions[rows]
            step.record |= self._diagnostics.after_step(step.outcome.target)
            step.record |= self.evaluator.after_step(step.number, rows, unseen, step.probabilities.argmax(1))
            self.details.after_step(step.number, step.outcome.target)
            names = [self._name(row) for row in rows]
            answers = prediction_lines(
                names, step.probabilities.numpy(), step.source_predictions.numpy(), step.classes
            )
            timings["stream"] += time.perf_counter() - started
            self.journals["steps"].write(json.dumps(step.record) + "\n")
            self.journals["predictions"].write(answers)

    def _name(self, row: int) -> str:
        domain = self._plan.layout.domains[row]
        names, place = self._plan.targets[domain].samples.names, row - self._starts[domain]
        name = str(place if names is None else names[place])
        return f"{domain}:{name}" if len(self._plan.targets) > 1 else name

    def save(self) -> None:
        state = under("evaluator", self.evaluator.state()) | under("details", self.details.state())
        save_model(self.driver.engine, self._folder.checkpoint, self.progress, state)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.evaluator.restore(within("evaluator", state))
        self.details.restore(within("details", state))
