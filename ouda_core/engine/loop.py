"""One step of adaptation. This is the only loop, and it knows no method by name."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ouda_core.config.method import REFERENCE
from ouda_core.engine.arrival import Arrival
from ouda_core.engine.learner import Learner
from ouda_core.engine.source import Source
from ouda_core.interfaces.batches import Answer, Embedded, Reference
from ouda_core.interfaces.method import Memory, Notice


class NotFiniteError(ArithmeticError):
    """A loss or an answer was NaN or infinite."""


class DescentError(NotFiniteError):
    """It showed before any memory observed the batch, so `search_descent` may find the part at fault."""


@dataclass(frozen=True)
class Outcome:
    target: Embedded
    logits: Tensor
    chain: list[Tensor]
    """The head's logits, then the logits after each memory."""
    losses: dict[str, Tensor] = field(default_factory=dict)
    """Each weighted term in the last iteration, by the label of its part."""
    notices: list[tuple[Memory | None, Notice]] = field(default_factory=list)
    undone: bool = False
    """Whether the step left numbers that were not finite. Its one notice then says so."""
    numbers: dict[str, dict[str, float | Tensor]] = field(default_factory=dict)
    """What the parts have reported, by their labels."""


def step(learner: Learner, batch: Arrival, source: Source | None) -> Outcome:
    method, model, observing = learner.method, learner.model, learner.at_work(learner.memories)
    learner.take_reported()
    outputs = batch.outputs(learner, track=True)
    losses = _descend(learner, batch, outputs, source)

    target = learner.weighed(batch.embed(learner, outputs, track=not method.descends))
    _require_finite(target.logits, "the model's output", DescentError)
    chain = learner.refine(target, "before", batch.source_logits)
    notices: list[tuple[Memory | None, Notice]] = []
    for memory, received in zip(learner.memories, chain, strict=False):
        if memory in observing and memory.has("observe"):
            answer = Answer(
                logits=chain[-1], received=received, moment="before", source_logits=batch.source_logits
            )
            with learner.calling(memory):
                if notice := memory.observe(model, target, answer):
                    notices.append((memory, notice))
    if any(memory.has("observe") for memory in observing):
        chain = learner.refine(target, "after", batch.source_logits)
    if chain[-1] is not target.logits:
        _require_finite(chain[-1].softmax(1), "the answer")
    return Outcome(target, chain[-1], chain, losses, notices, numbers=learner.take_reported())


def search_descent(learner: Learner, batch: Arrival, source: Source | None) -> None:
    """Descend again, and raise at the first part whose loss or gradient is not finite. That is slow."""
    _descend(learner, batch, batch.outputs(learner, track=True), source, searching=True)


def _descend(
    learner: Learner, batch: Arrival, outputs: Tensor, source: Source | None, *, searching: bool = False
) -> dict[str, Tensor]:
    """Return the last iteration's losses."""
    method, weights = learner.method, None
    if not method.descends or learner.waiting:
        return {}
    for memory in learner.replaying:
        with learner.calling(memory):
            if not (replay := memory.replay_inputs(learner.model)):
                return {}
        batch, weights = batch.with_inputs(replay[0]), replay[1]
        outputs = batch.outputs(learner)
    descent = learner.descent

    def view(target: Embedded, number: int) -> Embedded:
        with learner.draws.of(f"(view {number})"):
            return target.again(transform=batch.augment)

    @torch.enable_grad()
    def evaluate(*, track: bool = False) -> tuple[dict[str, Tensor], Tensor | None]:
        target = batch.embed(learner, outputs, track=track)
        views = tuple(view(target, number) for number in range(method.views))
        target = learner.weighed(replace(target, views=views, weights=weights))
        if target.weights is not None:
            if not len(rows := target.weights.nonzero()[:, 0]):
                return {}, None
            target = _part(target, rows)
        losses = _losses(learner, target, source)
        if searching:
            _require_finite(target.logits.detach(), "the model's output")
            _require_finite_terms(learner, losses)
        return losses, torch.stack(list(losses.values())).sum()

    def recompute() -> None:
        descent.take_gradients(evaluate()[1])

    total = torch.zeros((), device=learner.model.device)
    adjusting = [memory for memory in learner.memories if memory.has("adjust_gradients")]
    for iteration in range(method.settings.iterations):
        losses, loss = evaluate(track=iteration == 0)
        if loss is None:
            break
        total += loss.detach()
        # Looking costs nothing on a CPU; a GPU would have to wait, so it is asked once, below.
        if loss.is_cpu and not loss.isfinite():
            break
        if descent.take_gradients(loss):
            for memory in adjusting:
                with learner.calling(memory):
                    memory.adjust_gradients(learner.model, recompute)
                if searching and not descent.is_finite():
                    raise NotFiniteError(f"the gradient that `{learner.label(memory)}` left was not finite")
            descent.step(len(outputs))
    _require_finite(total, "the loss", DescentError)
    return {name: value.detach() for name, value in losses.items()}


def _part(batch: Embedded, rows: Tensor) -> Embedded:
    """Some of the samples. They pass through the model again with the others, for batch norm's sake."""
    tensors: dict[str, Any] = {
        name: each[rows] for name, each in vars(batch).items() if isinstance(each, Tensor)
    }
    views = tuple(_part(view, rows) for view in batch.views)
    return replace(batch, views=views, again=lambda **how: _part(batch.again(**how), rows), **tensors)


def _losses(learner: Learner, target: Embedded, source: Source | None) -> dict[str, Tensor]:
    method, model = learner.method, learner.model
    live = None
    if source is not None and method.uses_source:
        rows = torch.randint(len(source), (method.settings.source_batch_size,)).numpy()
        with learner.statistics.of_source(len(rows)):
            live = source.embed(model, rows)
    reference = recalled(learner, target) or live

    losses = {} if reference is None else {REFERENCE: cross_entropy(reference.logits, reference.labels)}
    for aligner in learner.aligners:
        with learner.calling(aligner):
            losses[learner.label(aligner)] = _weighted(
                aligner.options.weight, aligner.loss(target, reference)
            )
    for memory in learner.memories:
        if memory.has("penalty"):
            with learner.calling(memory):
                penalty = memory.penalty(model, target, live if memory.needs_source else None)
            losses[learner.label(memory)] = _weighted(memory.options.weight, penalty)
    return losses


def _weighted(weight: float, loss: Tensor) -> Tensor:
    """A weight of 0 cuts the term off, so that neither its NaN nor weight decay acts through it."""
    return weight * loss if weight else torch.zeros_like(loss)


def recalled(learner: Learner, target: Embedded) -> Reference | None:
    for memory in learner.memories:
        if memory.has("recall"):
            with learner.calling(memory):
                features, labels = memory.recall(learner.model, target)
            return Reference(features=features, logits=learner.model.head(features), labels=labels)
    return None


def _require_finite_terms(learner: Learner, losses: dict[str, Tensor]) -> None:
    for label, loss in losses.items():
        # A recalled reference is its memory's doing.
        recalling = [each for each in learner.memories if label == REFERENCE and each.has("recall")]
        name = f"`{learner.label(recalling[0]) if recalling else label}`"
        _require_finite(loss.detach(), f"the loss of {name}")
        if not learner.descent.is_finite(loss):
            raise NotFiniteError(f"the gradient of {name} was not finite")


def _require_finite(values: Tensor, what: str, error: type[NotFiniteError] = NotFiniteError) -> None:
    if not math.isfinite(values.sum()) and not values.isfinite().all():
        raise error(f"{what} was not finite")
