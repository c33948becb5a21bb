"""What a step did to the features: drift, discrepancies, and the measurable terms of the papers' bounds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ouda_core.config.components import Chosen
from ouda_core.engine.engine import Engine
from ouda_core.engine.learner import Learner
from ouda_core.engine.source import Source
from ouda_core.evaluation.evaluator import Evaluator
from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.support.isolation import plain_mode
from ouda_core.support.rows import fixed_sample


def usual_probe(batch_size: int) -> int:
    """Small enough to cost less than a step of several iterations."""
    return int(np.clip(2 * batch_size, 8, 128))


class Diagnostics:
    """Follows fixed probes of `size` samples, one of the source and one of the evaluation set."""

    def __init__(
        self,
        engine: Engine,
        source: Source,
        evaluator: Evaluator,
        monitors: Sequence[Chosen[Discrepancy]],
        size: int,
    ) -> None:
        rows = fixed_sample(np.arange(len(source)), max(size, 64) if monitors else size)
        self._engine = engine
        self._monitors = monitors
        self._source_size = len(source)
        self._source, self._labels = source.outputs.take(rows), source.labels[rows]
        self._target = evaluator.data.outputs.take(fixed_sample(evaluator.rows, size))
        self._fitted = self._embed_source(engine.fitted)
        self._previous = engine.embed(self._target).features
        method = engine.blueprint.method
        self._moves = method.descends or method.settings.statistics != "source"

    def after_step(self, batch: Embedded) -> dict[str, Any]:
        source, previous = self._fitted, self._previous
        if self._moves:
            source, self._previous = (
                self._embed_source(self._engine.live),
                self._engine.embed(self._target).features,
            )
        record: dict[str, Any] = {
            "source_drift": _drift(source.features, self._fitted.features),
            "target_drift": _drift(self._previous, previous),
        }
        if self._monitors:
            record["discrepancies"] = self._discrepancies(source.features, batch.features)
            record["estimates"] = self._estimates(source, batch)
        return record

    def _embed_source(self, learner: Learner) -> Embedded:
        """As the loop does, so that statistics which follow the target do not count as forgetting."""
        with plain_mode(self._engine.device), learner.statistics.of_source(len(self._source)):
            return learner.model.embed(self._source)

    def _estimates(self, source: Embedded, batch: Embedded) -> dict[str, Any]:
        estimates: dict[str, Any] = {
            "source_error": _share_apart(source.logits.argmax(1), self._labels),
            "source_disagreement": _share_apart(source.logits.argmax(1), self._fitted.logits.argmax(1)),
        }
        if recalled := self._engine.sample_recall(batch):
            estimates |= {
                "source_to_recalled": self._discrepancies(source.features, recalled.features),
                "target_to_recalled": self._discrepancies(batch.features, recalled.features),
                "recalled_error": _share_apart(recalled.logits.argmax(1), recalled.labels),
                "sample_term": self._source_size**-0.5 + len(batch) ** -0.5 + 2 * len(recalled) ** -0.5,
            }
        return estimates

    def _discrepancies(self, first: Tensor, second: Tensor) -> dict[str, float | None]:
        with self._engine.random.active(advance=False):
            values = {each.name: float(each.component(first, second)) for each in self._monitors}
        return {name: value if math.isfinite(value) else None for name, value in values.items()}


def _drift(now: Tensor, before: Tensor) -> float:
    """The first paper's measure of forgetting: the mean squared distance that a sample's features moved."""
    return float((now - before).cpu().double().square().sum(1).mean())


def _share_apart(first: Tensor, second: Tensor) -> float:
    return float((first != second).float().mean())
