"""A step and an answer as they are served: watched for drift, and open to late labels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ouda_core.engine.arrival import Arrival, classes_of
from ouda_core.engine.engine import Engine
from ouda_core.engine.gauging import gauged_rows
from ouda_core.engine.loop import Outcome
from ouda_core.interfaces.backbone import OwnNetwork
from ouda_core.monitoring.pending import Served
from ouda_core.support.errors import UserError

# Where nobody asks for the source model's answers, it still answers this share of the samples.
_COMPARED = 0.25
# A lone sample costs it a whole pass.
_COMPARED_IF_LONE = 0.1
# A batch of so few numbers costs no more than a part of it.
_COMPARED_WHOLE = 1024
# Multiples of the golden ratio spread evenly, and keep step with no period of the stream.
_GOLDEN = (5**0.5 - 1) / 2


def serve(engine: Engine, batch: Arrival, ids: Sequence[str | None] | None, *, with_source: bool) -> Outcome:
    """Adapt to a batch and answer it. What was served is kept under each of `ids` that is not None."""
    watch, steps = engine.watch, engine.steps
    lacks_source = (with_source or ids is not None) and not batch.has_source_answer
    outcome = engine.step(batch, with_source=lacks_source or watch.fallback)
    adapted = outcome.logits
    if watch.fallback:
        outcome = replace(outcome, logits=batch.source_logits())
    answers = classes_of(outcome.logits)
    assert batch.inputs is not None
    if engine.steps > steps:  # A step that was undone leaves no trace but its ids.
        rows = gauged_rows(engine, batch.inputs, batch.plain) if watch.gauge else None
        watch.see(len(answers), rows, _changed(engine, batch, answers))
    if ids is None:
        return outcome
    kept = [each.cpu().numpy() for each in engine.remember(outcome)]
    columns = (answers.tolist(), classes_of(adapted).tolist(), batch.source_classes().tolist())
    entries = (
        (name, Served(answer, own, source, tuple(each[row].copy() for each in kept)))
        for row, (name, answer, own, source) in enumerate(zip(ids, *columns, strict=True))
        if name is not None
    )
    return replace(outcome, notes=watch.pending.add(entries))


def answer(engine: Engine, batch: Arrival) -> Outcome:
    """Each sample on its own, by the model that is being served. Changes nothing."""
    return engine.answer(batch, fitted=engine.watch.fallback)


def learn(engine: Engine, ids: Sequence[str], labels: Sequence[int]) -> list[str]:
    """The one door for target labels. Returns what the user should be told."""
    found, notes = engine.watch.pending.find(ids)
    if not found:
        return notes
    places, served = zip(*found.values(), strict=True)
    known = np.array(labels)[list(places)]
    kept = [torch.from_numpy(np.stack(rows)) for rows in zip(*(each.kept for each in served), strict=True)]
    notes += engine.learn(kept, torch.from_numpy(known))
    engine.watch.pending.close(found)
    return notes + engine.watch.score(served, known)


def _changed(engine: Engine, batch: Arrival, answers: np.ndarray) -> np.ndarray | None:
    """For all of the answers or for some, whether the source model's differ."""
    if not engine.blueprint.method.adapts:
        return np.zeros(len(answers))
    inputs, network = batch.inputs, engine.network
    if batch.has_source_answer:
        return answers != batch.source_classes()
    if not isinstance(inputs, Tensor) or (isinstance(network, OwnNetwork) and network.body.mixes_samples):
        # Such a batch cannot be taken apart, so some batches are compared whole.
        if (engine.steps - 1) * _GOLDEN % 1 >= _COMPARED:
            return None
    elif len(answers) == 1 or inputs.numel() > _COMPARED_WHOLE:
        share = _COMPARED if len(answers) > 1 else _COMPARED_IF_LONE
        rows = np.flatnonzero((engine.watch.samples + np.arange(len(answers))) * _GOLDEN % 1 < share)
        if not len(rows):
            return None
        plain = None if batch.plain is None else batch.plain[rows]
        batch, answers = engine.receive(inputs[rows], plain), answers[rows]
    with suppress(UserError):  # The batch has been answered, whatever the source model makes of it.
        return answers != batch.source_classes()
    return None
