"""The five accuracies. Evaluating changes no state of the engine and draws none of its random numbers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ouda_core.engine.arrival import Arrival
from ouda_core.engine.engine import Engine
from ouda_core.evaluation.scores import accuracy, nuclear_norm, scores, tally
from ouda_core.interfaces.stream import Delivery, TargetLayout
from ouda_core.support.rows import Rows, fixed_sample

MOST_EVALUATIONS = 25
MOST_PLOTTED = 400


@dataclass(frozen=True)
class Labelled:
    """The trunk's output for a data set, and its labels if it has any; -1 where one is missing."""

    outputs: Rows
    labels: np.ndarray | None = None
    inputs: Rows | None = None
    """For the live model, if its memories need more than the trunk's output."""

    def arrivals(self, engine: Engine, rows: np.ndarray, *, fitted: bool = False) -> Iterator[Arrival]:
        if fitted or not engine.needs_inputs:
            return (engine.receive(None, outputs) for _, outputs in self.outputs.chunks(rows))
        assert self.inputs is not None
        return (engine.receive(inputs, self.outputs.take(some)) for some, inputs in self.inputs.chunks(rows))


def predict_all(engine: Engine, data: Labelled, rows: np.ndarray, *, fitted: bool = False) -> Tensor:
    batches = data.arrivals(engine, rows, fitted=fitted)
    return torch.cat([engine.answer(batch, fitted=fitted).logits.softmax(1).cpu() for batch in batches])


class Evaluator:
    def __init__(
        self,
        engine: Engine,
        target: Labelled,
        layout: TargetLayout,
        deliveries: Sequence[Delivery],
        test: Labelled | None,
        every: int | None,
    ) -> None:
        self._engine = engine
        self._classes = engine.blueprint.classes
        self._domains = layout.domains
        self._first_seen = np.full(len(layout), len(deliveries) + 1)
        for number, delivery in reversed(list(enumerate(deliveries, 1))):
            self._first_seen[delivery.rows] = number
        self._streamed = np.flatnonzero(self._first_seen <= len(deliveries))
        scored = layout.labels is not None and layout.labels[self._streamed].max() >= 0
        self._target = target if scored else replace(target, labels=None)
        self.data = test or self._target
        self.rows = np.arange(len(test.outputs)) if test else self._streamed
        self._visited = _visited_domains(deliveries, layout.domains)
        self.is_costly = any(layer.spatial for layer in engine.live.model.layers)
        """Where a network's layers are corrected, the cache is no use: an evaluation costs a whole stream."""
        self.plotted = fixed_sample(self.rows, MOST_PLOTTED)
        self._plotted_outputs: list[Tensor] = []
        spread = math.ceil(len(deliveries) / (1 if self.is_costly else MOST_EVALUATIONS))
        self._due = _evaluated_steps(len(deliveries), spread if every is None else every, self._visited)

        self.source_only = predict_all(engine, self.data, self.rows, fitted=True)
        on_stream = predict_all(engine, target, self._streamed, fitted=True) if test else self.source_only
        self.source_predictions = torch.zeros(len(layout), dtype=torch.long)
        """The source model's answer for each streamed row of the target."""
        self.source_predictions[self._streamed] = on_stream.argmax(1)
        self._tallies: dict[str, Tensor] = {}
        self._latest: Tensor | None = None

    def after_step(self, number: int, rows: np.ndarray, unseen: Tensor, online: Tensor) -> dict[str, Any]:
        """Score a step from its predictions before and after the update."""
        record: dict[str, Any] = {"domain": self._visited[number - 1]} if self._visited else {}
        if self._target.labels is not None:
            labels = torch.as_tensor(self._target.labels[rows]).long()
            answers = {"source_only": self.source_predictions[rows], "unseen": unseen, "online": online}
            tallies = {name: tally(each, labels, len(self._classes)) for name, each in answers.items()}
            record["correct"] = {name: int(each[0].sum()) for name, each in tallies.items()}
            if labels.min() < 0:
                record["labelled"] = int((labels >= 0).sum())
            self._add("unseen", tallies["unseen"])
            self._add("online", tallies["online"])
        self._latest = None
        if number in self._due and self.data.labels is not None:
            record |= self._evaluate(number)
        return record

    def _evaluate(self, number: int) -> dict[str, Any]:
        predictions = self.latest().argmax(1)
        counts = self._tally(predictions)
        self._add("mean", counts)
        record: dict[str, Any] = {"accuracy": accuracy(counts)}
        if self._target.labels is None:
            return record
        is_seen = (self._first_seen[self._streamed] <= number) & (self._target.labels[self._streamed] >= 0)
        seen = self._streamed[is_seen]
        if not len(seen):
            return record
        if self.data is self._target:
            predictions = predictions[torch.as_tensor(is_seen)]
        else:
            predictions = predict_all(self._engine, self._target, seen).argmax(1)
        right = predictions.numpy() == self._target.labels[seen]
        record["seen_accuracy"] = 100 * float(right.mean())
        if self._visited:
            domains = self._domains[seen]
            record["domain_accuracy"] = {
                str(domain): 100 * float(right[domains == domain].mean()) for domain in np.unique(domains)
            }
        return record

    def latest(self) -> Tensor:
        """The live model's probabilities on the evaluation set."""
        if self._latest is None:
            answers, self._plotted_outputs, done = [], [], 0
            is_plotted = torch.from_numpy(np.isin(self.rows, self.plotted))
            for batch in self.data.arrivals(self._engine, self.rows):
                outcome = self._engine.answer(batch)
                answers.append(outcome.logits.softmax(1).cpu())
                if self.is_costly:
                    self._plotted_outputs.append(
                        outcome.target.trunk[is_plotted[done : done + len(answers[-1])]]
                    )
                done += len(answers[-1])
            self._latest = torch.cat(answers)
        return self._latest

    def plotted_outputs(self) -> list[Tensor]:
        """Where it `is_costly`, the corrected trunk's output for the `plotted` rows, from the same pass."""
        self.latest()
        return [each for each in self._plotted_outputs if len(each)]

    def _tally(self, predictions: Tensor) -> Tensor:
        assert self.data.labels is not None
        return tally(predictions, torch.as_tensor(self.data.labels[self.rows]).long(), len(self._classes))

    def _add(self, protocol: str, counts: Tensor) -> None:
        self._tallies[protocol] = self._tallies.get(protocol, 0) + counts

    def summary(self) -> dict[str, Any]:
        answers = {"source_only": self.source_only, "last": self.latest()}
        tallies = dict(self._tallies)
        if self.data.labels is not None:
            tallies |= {protocol: self._tally(each.argmax(1)) for protocol, each in answers.items()}
        order = ("source_only", "unseen", "online", "last", "mean")
        ordered = {protocol: tallies[protocol] for protocol in order if protocol in tallies}
        summary = scores(ordered, self._classes) if ordered else {}
        if self.data.labels is not None and (labelled := int(tallies["last"][1].sum())) < len(self.rows):
            summary["labelled"] = {"samples": labelled, "of": len(self.rows)}
        return summary | {
            "nuclear_norm": {protocol: nuclear_norm(each) for protocol, each in answers.items()}
        }

    def state(self) -> dict[str, Tensor]:
        return self._tallies

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._tallies = dict(state)


def _visited_domains(deliveries: Sequence[Delivery], domains: np.ndarray) -> list[int]:
    """Each step's domain, if there are several and no batch mixes them."""
    if domains.max() == 0 or any(np.ptp(domains[delivery.rows]) for delivery in deliveries):
        return []
    visited = [int(domains[delivery.rows[0]]) for delivery in deliveries]
    # Single samples of shuffled domains never mix either, but they make no visits.
    return visited if np.count_nonzero(np.diff(visited)) <= len(visited) // 4 + domains.max() else []


def _evaluated_steps(steps: int, every: int, visited: list[int]) -> set[int]:
    if every == 0:
        return {steps}
    ends_of_visits = np.flatnonzero(np.diff(visited)) + 1
    return {*range(every, steps, every), *ends_of_visits.tolist(), steps}
