"""A run's pass over its target: each step answered, scored and described."""

import json
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ouda_core.config.plan import RunPlan
from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.evaluation.details import Details
from ouda_core.evaluation.diagnostics import Diagnostics, usual_probe
from ouda_core.evaluation.evaluator import Evaluator, Labelled, predict_all
from ouda_core.experiments.candidates import write_candidates
from ouda_core.experiments.run_folder import RunFolder
from ouda_core.interfaces.dataset import Samples
from ouda_core.interfaces.state import under, within
from ouda_core.interfaces.stream import Delivery
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.job import Job
from ouda_core.jobs.journal import PREDICTION_COLUMNS, prediction_lines
from ouda_core.saving.model_file import save_model
from ouda_core.serving.session import Session
from ouda_core.support.rows import joined
from ouda_core.support.spreadsheet import csv_lines
from ouda_core.trunk.trunk import output_folder


def embed_targets(plan: RunPlan, engine: Engine) -> tuple[Labelled, Labelled | None]:
    target = _embedded(plan, engine, [each.samples for each in plan.targets], plan.layout.labels, "target")
    if plan.test is None:
        return target, None
    return target, _embedded(plan, engine, [plan.test.samples], plan.test.samples.labels, "test set")


def _embedded(
    plan: RunPlan, engine: Engine, parts: list[Samples], labels: np.ndarray | None, what: str
) -> Labelled:
    prepared = [engine.network.rows(each.inputs) for each in parts]
    with output_folder(cache=plan.config.cache) as folder:
        outputs = [engine.trunk.over(each.inputs, what, folder) for each in parts]
    return Labelled(joined(outputs), labels, joined(prepared))


def score_held_out(plan: RunPlan, engine: Engine, held: Samples) -> dict[str, float]:
    data, rows = _embedded(plan, engine, [held], held.labels, "held-out source"), np.arange(len(held))
    answers = {
        protocol: predict_all(engine, data, rows, fitted=fitted).argmax(1).numpy()
        for protocol, fitted in (("source_only", True), ("last", False))
    }
    return {protocol: 100 * float(np.mean(each == held.labels)) for protocol, each in answers.items()}


class Streaming(Job[Delivery]):
    def __init__(
        self, plan: RunPlan, session: Session, source: Source, folder: RunFolder, progress: dict[str, Any]
    ) -> None:
        files = {
            "steps": (folder.steps, ""),
            "predictions": (folder.predictions, csv_lines([PREDICTION_COLUMNS])),
        }
        super().__init__(Driver(session, plan.resolver.registry.observers, folder.path), files, progress)
        self._plan, self._folder, engine = plan, folder, session.engine
        self._target, test = embed_targets(plan, engine)
        self._starts = np.cumsum([0, *(len(each.samples) for each in plan.targets)])
        config, deliveries = plan.config, plan.deliveries
        self.evaluator = Evaluator(engine, self._target, plan.layout, deliveries, test, config.evaluate_every)
        self.details = Details(
            engine, source, self.evaluator, config.snapshots, len(deliveries), config.projection
        )
        probe = config.drift_probe or usual_probe(plan.stream.component.options.batch_size)
        self._diagnostics = Diagnostics(engine, source, self.evaluator, plan.monitors, probe)

    def take(self, item: Delivery) -> None:
        engine, rows, started = self.driver.session.engine, item.rows, time.perf_counter()
        if item.reset:
            self.driver.session.reset()
        wanted = engine.needs_inputs or engine.blueprint.method.waits_for_drift
        inputs = self._target.inputs.take(rows) if self._target.inputs and wanted else None
        source = self.evaluator.source_predictions[rows].numpy()
        batch = engine.receive(inputs, self._target.outputs.take(rows), source_classes=source)
        unseen = engine.preview(batch).logits.argmax(1).cpu()
        timings, stepping = self.progress["timings"], time.perf_counter()
        with self.driver.step(batch) as step:
            timings["steps"] = timings.get("steps", 0.0) + time.perf_counter() - stepping
            target, probabilities = step.reply.outcome.target, step.reply.probabilities
            step.record |= self._diagnostics.after_step(target)
            step.record |= self.evaluator.after_step(step.number, rows, unseen, probabilities.argmax(1))
            self.details.after_step(step.number, target)
            names = [self._name(row) for row in rows]
            answers = prediction_lines(names, probabilities.numpy(), source, step.classes)
            timings["stream"] += time.perf_counter() - started
            self.journals["steps"].write(json.dumps(step.record) + "\n")
            self.journals["predictions"].write(answers)

    def _name(self, row: int) -> str:
        domain = self._plan.layout.domains[row]
        names, place = self._plan.targets[domain].samples.names, row - self._starts[domain]
        name = str(place if names is None else names[place])
        return f"{domain}:{name}" if len(self._plan.targets) > 1 else name

    def keep_candidates(self) -> None:
        problem = [self.progress["identity"]["data"], self._plan.stream.name]
        engine = self.driver.session.engine
        write_candidates(self._folder.candidates, engine, self._target, self._plan.deliveries, problem)

    def save(self) -> None:
        state = under("evaluator", self.evaluator.state()) | under("details", self.details.state())
        save_model(self.driver.session, self._folder.checkpoint, self.progress, state)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.evaluator.restore(within("evaluator", state))
        self.details.restore(within("details", state))
