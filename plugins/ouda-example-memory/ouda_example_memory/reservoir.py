"""A class-balanced reservoir of source features."""

from collections.abc import Iterable

import torch
from pydantic import PositiveInt
from torch import Tensor

from ouda_core import Embedded, Memory, Model, Reference


class Reservoir(Memory):
    """Keeps a uniform sample of each class's source features, and recalls all classes equally often."""

    class Options(Memory.Options):
        per_class: PositiveInt = 50
        """The most features that are kept of one class."""
        draws: PositiveInt = 36
        """Features recalled in each iteration."""

    options: Options

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        # Each sample draws a key, and each class keeps its lowest keys: a uniform sample in one pass.
        keys = torch.empty(0, device=model.device)
        features, labels = keys.new_empty(0, model.width), keys.long()
        for batch in source:
            keys = torch.cat([keys, torch.rand(len(batch), device=model.device)])
            features, labels = torch.cat([features, batch.features]), torch.cat([labels, batch.labels])
            order = keys.argsort()
            kept = torch.cat(
                [order[labels[order] == each][: self.options.per_class] for each in labels.unique()]
            )
            keys, features, labels = keys[kept], features[kept], labels[kept]
        self.features, self.labels = features, labels

    def recall(self, model: Model, target: Embedded) -> tuple[Tensor, Tensor]:
        chances = 1 / self.labels.bincount()[self.labels]
        rows = torch.multinomial(chances, self.options.draws, replacement=True)
        return self.features[rows], self.labels[rows]
