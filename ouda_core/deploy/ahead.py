"""The source model's answers to many small batches at once, which cost little more than those to one."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch

from ouda_core.deploy.feed import Batch
from ouda_core.engine.arrival import Arrival
from ouda_core.engine.engine import Engine
from ouda_core.support.errors import UserError

_BLOCK_NUMBERS = 20_000

Received = tuple[Batch, Arrival]


def received(engine: Engine, batches: Iterator[Batch]) -> Iterator[Received]:
    """Only vectors are read ahead, as they never come from a pipe. A fault still comes in its turn."""
    ahead = engine.blueprint.inputs.kind == "vectors" and not engine.network.mixes_samples
    block, numbers = list[Batch](), 0
    try:
        for batch in batches:
            block.append(batch)
            if not ahead or (numbers := numbers + batch.inputs.numel()) >= _BLOCK_NUMBERS:
                full, block, numbers = block, [], 0
                yield from _answered(engine, full)
    except UserError:
        yield from _answered(engine, block)
        raise
    yield from _answered(engine, block)


def _answered(engine: Engine, block: list[Batch]) -> Iterator[Received]:
    known: list[np.ndarray] | list[None] = [None] * len(block)
    if len(block) > 1 and isinstance(block[0].inputs, torch.Tensor):
        with suppress(UserError):  # The step of the batch that is at fault will say so.
            classes = engine.receive(torch.cat([each.inputs for each in block])).source_classes()
            known = np.split(classes, np.cumsum([len(each.inputs) for each in block[:-1]]))
    for batch, classes_of_batch in zip(block, known, strict=True):
        yield batch, engine.receive(batch.inputs, source_classes=classes_of_batch)
