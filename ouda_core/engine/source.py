"""The labelled source, as the loop and the memories read it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ouda_core.interfaces.batches import Reference
from ouda_core.interfaces.model import Model
from ouda_core.support.rows import Rows


@dataclass(frozen=True)
class Source:
    outputs: Rows
    """The trunk's output."""
    labels: Tensor
    fingerprint: str

    def __len__(self) -> int:
        return len(self.outputs)

    def embed(self, model: Model, rows: np.ndarray, outputs: Tensor | None = None) -> Reference:
        batch = model.embed(self.outputs.take(rows) if outputs is None else outputs)
        places = torch.as_tensor(rows, device=model.device)
        return Reference(
            features=batch.features,
            logits=batch.logits,
            labels=self.labels[places],
            trunk=batch.trunk,
            rows=places,
        )


@dataclass(frozen=True)
class EmbeddedSource:
    """What `Memory.consolidate` iterates over."""

    source: Source
    model: Model

    def __iter__(self) -> Iterator[Reference]:
        for rows, outputs in self.source.outputs.chunks():
            with torch.no_grad():
                batch = self.source.embed(self.model, rows, outputs)
            yield batch
