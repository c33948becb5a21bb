"""A run's pass over its target: each step answered, scored and described."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ouda_core.config.plan import RunPlan
from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.evaluation.details import Details
from ouda_core.evaluation.diagnostics import Diagnostics
from ouda_core.evaluation.evaluator import Evaluator, Labelled
from ouda_core.inputs.prepare import Prepared
from ouda_core.interfaces.state import under, within
from ouda_core.jobs.journal import prediction_rows
from ouda_core.support.rows import Rows, joined
from ouda_core.trunk.trunk import output_folder


def embed_targets(plan: RunPlan, engine: Engine) -> tuple[Rows, Labelled | None]:
    def outputs(inputs: Any, what: str) -> Rows:
        with output_folder(cache=plan.config.cache) as folder:
            return engine.trunk.over(inputs, what, folder)

    target = joined([outputs(each.samples.inputs, "target") for each in plan.targets])
    if plan.test is None:
        return target, None
    return target, Labelled(outputs(plan.test.samples.inputs, "test set"), plan.test.samples.labels)


class Streaming:
    def __init__(self, plan: RunPlan, engine: Engine, source: Source) -> None:
        self._plan, self._engine = plan, engine
        self._outputs, test = embed_targets(plan, engine)
        prepared = [Prepared(each.samples.inputs, engine.network.preprocessing) for each in plan.targets]
        self._inputs = joined([Rows(len(each), each.take) for each in prepared])
        self._starts = np.cumsum([0, *map(len, prepared)])
        config, deliveries = plan.config, plan.deliveries
        self.evaluator = Evaluator(
            engine, self._outputs, plan.layout, deliveries, test, config.evaluate_every
        )
        self.details = Details(engine, source, self.evaluator, config.snapshots, len(deliveries))
        batch_size = plan.stream.component.options.batch_size
        self._diagnostics = Diagnostics(engine, source, self.evaluator, plan.monitors, batch_size)

    def step(self, number: int) -> tuple[dict[str, Any], list[list[str]]]:
        """Take step `number`, counted from 1. Return its record and its rows of predictions."""
        engine, delivery = self._engine, self._plan.deliveries[number - 1]
        rows, classes = delivery.rows, engine.blueprint.classes
        if delivery.reset:
            engine.reset()
        outputs = self._outputs.take(rows)
        unseen = engine.answer(outputs, "before").logits.argmax(1).cpu()
        outcome = engine.step(outputs, self._inputs.take(rows) if engine.blueprint.method.views else None)

        probabilities = outcome.logits.softmax(1).cpu()
        confidences, online = probabilities.max(1)
        source_predictions = self.evaluator.source_predictions[rows]
        found, counts = torch.unique(online, return_counts=True)
        record: dict[str, Any] = {
            "step": number,
            "samples": len(rows),
            "losses": {name: float(value) for name, value in outcome.losses.items()},
            "confidence": float(confidences.mean()),
            "agreement": float((online == source_predictions).float().mean()),
            "predicted": {
                classes[each]: count for each, count in zip(found.tolist(), counts.tolist(), strict=True)
            },
        }
        if outcome.notices:
            record["notices"] = [notice.message for _, notice in outcome.notices]
        record |= self._diagnostics.after_step(outcome.target)
        record |= self.evaluator.after_step(number, rows, unseen, online)
        self.details.after_step(number, outcome.target)
        names = [self._name(row) for row in rows]
        return record, prediction_rows(names, probabilities, source_predictions, classes)

    def _name(self, row: int) -> str:
        domain = self._plan.layout.domains[row]
        names, place = self._plan.targets[domain].samples.names, row - self._starts[domain]
        name = str(place if names is None else names[place])
        return f"{domain}:{name}" if len(self._plan.targets) > 1 else name

    def state(self) -> dict[str, Tensor]:
        return under("evaluator", self.evaluator.state()) | under("details", self.details.state())

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.evaluator.restore(within("evaluator", state))
        self.details.restore(within("details", state))
