"""One step of adaptation. This is the only loop, and it knows no method by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ouda_core.engine.arrival import Arrival
from ouda_core.engine.learner import Learner
from ouda_core.engine.source import Source
from ouda_core.interfaces.batches import Answer, Embedded, Reference
from ouda_core.interfaces.method import Memory, Notice


class NotFiniteError(ArithmeticError):
    """A loss or an answer was NaN or infinite."""


@dataclass(frozen=True)
class Outcome:
    target: Embedded
    logits: Tensor
    chain: list[Tensor]
    """The head's logits, then the logits after each memory."""
    source_logits: Callable[[], Tensor]
    """The batch's own, so what a memory has asked for is not computed again."""
    losses: dict[str, Tensor] = field(default_factory=dict)
    """Each weighted term in the last iteration."""
    notices: list[tuple[Memory | None, Notice]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What there is to say of the batch's ids."""

    @property
    def messages(self) -> list[str]:
        return [notice.message for _, notice in self.notices] + self.notes


def step(learner: Learner, batch: Arrival, source: Source | None) -> Outcome:
    method, model = learner.method, learner.model
    outputs = batch.outputs(learner, track=True)
    losses: dict[str, Tensor] = {}
    if method.descends and not learner.replaying:
        losses = _descend(learner, batch, outputs, None, source)
    elif method.descends and (replay := learner.replaying[0].replay_inputs(model)):
        replayed = batch.with_inputs(replay[0])
        losses = _descend(learner, replayed, replayed.outputs(learner), replay[1], source)

    target = learner.weighed(batch.embed(learner, outputs, track=not method.descends))
    _require_finite(target.logits, "the model's output")
    chain = learner.refine(target, "before", batch.source_logits)
    notices: list[tuple[Memory | None, Notice]] = []
    for memory, received in zip(learner.memories, chain, strict=False):
        answer = Answer(
            logits=chain[-1], received=received, moment="before", source_logits=batch.source_logits
        )
        if notice := memory.observe(model, target, answer):
            notices.append((memory, notice))
    if method.memories_with("observe"):
        chain = learner.refine(target, "after", batch.source_logits)
    _require_finite(chain[-1].softmax(1), "the answer")
    return Outcome(target, chain[-1], chain, batch.source_logits, losses, notices)


def _descend(
    learner: Learner, batch: Arrival, outputs: Tensor, weights: Tensor | None, source: Source | None
) -> dict[str, Tensor]:
    """Return the last iteration's losses."""
    method, descent = learner.method, learner.descent

    @torch.enable_grad()
    def evaluate(*, track: bool = False) -> tuple[dict[str, Tensor], Tensor | None]:
        target = batch.embed(learner, outputs, track=track)
        views = tuple(target.again(transform=batch.augment) for _ in range(method.views))
        target = learner.weighed(replace(target, views=views, weights=weights))
        if target.weights is not None:
            if not len(rows := target.weights.nonzero()[:, 0]):
                return {}, None
            target = _part(target, rows)
        losses = _losses(learner, target, source)
        return losses, torch.stack(list(losses.values())).sum()

    def recompute() -> None:
        descent.take_gradients(evaluate()[1])

    total = torch.zeros((), device=learner.model.device)
    for iteration in range(method.settings.iterations):
        losses, loss = evaluate(track=iteration == 0)
        if loss is None:
            break
        total += loss.detach()
        # Looking costs nothing on a CPU; a GPU would have to wait, so it is asked once, below.
        if loss.is_cpu and not loss.isfinite():
            break
        if descent.take_gradients(loss):
            for memory in learner.memories:
                memory.adjust_gradients(learner.model, recompute)
            descent.step(len(outputs))
    _require_finite(total, "the loss")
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

    terms = [] if reference is None else [("reference", cross_entropy(reference.logits, reference.labels))]
    for chosen, aligner in zip(method.aligners, learner.aligners, strict=True):
        terms.append((chosen.name, aligner.options.weight * aligner.loss(target, reference)))
    for kept, memory in zip(method.memories, learner.memories, strict=True):
        if memory.has("penalty"):
            penalty = memory.penalty(model, target, live if memory.needs_source else None)
            terms.append((kept.name, memory.options.weight * penalty))
    losses: dict[str, Tensor] = {}
    for name, value in terms:
        losses[name] = losses[name] + value if name in losses else value
    return losses


def recalled(learner: Learner, target: Embedded) -> Reference | None:
    for memory in learner.memories:
        if memory.has("recall"):
            features, labels = memory.recall(learner.model, target)
            return Reference(features=features, logits=learner.model.head(features), labels=labels)
    return None


def _require_finite(values: Tensor, what: str) -> None:
    if not math.isfinite(values.sum()) and not values.isfinite().all():
        raise NotFiniteError(f"{what} was not finite")
