"""The source model's answers to many small batches at once, which cost little more than those to one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import torch

from ouda_core.deploy.feed import Batch
from ouda_core.engine.engine import Engine
from ouda_core.interfaces.backbone import OwnNetwork
from ouda_core.support.errors import UserError

_BLOCK_NUMBERS = 20_000


def with_source_answers(engine: Engine, batches: Iterator[Batch]) -> Iterator[Batch]:
    """For vectors, which never come from a pipe. A fault in the input still comes in its turn."""
    network, block, numbers = engine.network, list[Batch](), 0
    if engine.blueprint.inputs.kind != "vectors" or (
        isinstance(network, OwnNetwork) and network.body.mixes_samples
    ):
        yield from batches
        return
    try:
        for batch in batches:
            block.append(batch)
            if (numbers := numbers + batch.inputs.numel()) >= _BLOCK_NUMBERS:
                yield from _answered(engine, block)
                block, numbers = [], 0
    except UserError:
        yield from block
        raise
    yield from _answered(engine, block)


def _answered(engine: Engine, block: list[Batch]) -> list[Batch]:
    if len(block) > 1:
        with suppress(UserError):  # The step of the batch that is at fault will say so.
            classes = engine.receive(torch.cat([each.inputs for each in block])).source_classes()
            ends = torch.tensor([len(each.inputs) for each in block]).cumsum(0).tolist()
            parts = zip(block, [0, *ends], ends, strict=False)
            return [replace(batch, source_classes=classes[start:end]) for batch, start, end in parts]
    return block
