"""T3A's support set and class templates: https://openreview.net/forum?id=e_yvNqkJKAW."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from ouda_core import Answer, Embedded, Memory, Model, NeighbourIndex, UserError
from ouda_plugins.memories.parts.class_scores import class_scores
from ouda_plugins.memories.parts.linear_head import head_weights


class Bank(Memory):
    """Keeps the features of the most confident target samples of each class, and answers by them.

    It starts from the head's weights. The kept features are part of a saved model.
    """

    class Options(Memory.Options):
        per_class: PositiveInt = 20
        """How many supports each class keeps: those whose predictions had the lowest entropy."""
        neighbours: PositiveInt | None = None
        """Score a class by its part among this many nearest supports, not by the mean of all its supports."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.supports = NeighbourIndex(model.width, device=model.device)
        self.labels = torch.empty(0, dtype=torch.long, device=model.device)
        self.entropies = torch.empty(0, device=model.device)
        self.admitted = 0
        weights = head_weights(model)
        self._admit(weights, model.head(weights), torch.arange(model.classes, device=model.device))

    def capacity(self, model: Model) -> int:
        supports = model.classes * self.options.per_class
        return supports * (model.width + 3) + int(supports**0.5) * model.width + 1

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        self._admit(target.features, target.logits, target.logits.argmax(1))

    def exportable(self, model: Model) -> Memory:
        if self.options.neighbours is not None:
            raise UserError("`bank` with `neighbours` searches an index, which ONNX has no place for")
        return self

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        if self.options.neighbours is None:
            sums = target.features.new_zeros(model.classes, model.width)
            return class_scores(
                target.features, normalize(sums.index_add_(0, self.labels, self.supports.vectors))
            )
        scores, ids = self.supports.search(target.features, self.options.neighbours)
        labels = self.labels[torch.searchsorted(self.supports.ids, ids)]
        votes = torch.zeros_like(answer.logits).scatter_add_(1, labels, scores.softmax(1))
        return votes.clamp_min(1e-12).log()

    def _admit(self, features: Tensor, logits: Tensor, labels: Tensor) -> None:
        self.supports.add(normalize(features), torch.arange(self.admitted, self.admitted + len(features)))
        self.admitted += len(features)
        labels = torch.cat([self.labels, labels])
        entropies = torch.cat([self.entropies, torch.special.entr(logits.detach().softmax(1)).sum(1)])
        order = entropies.argsort(stable=True)
        order = order[labels[order].argsort(stable=True)]
        ranks = torch.empty_like(order)
        ranks[order] = torch.arange(len(order), device=order.device) - torch.searchsorted(
            labels[order], labels[order]
        )
        kept = ranks < self.options.per_class
        self.supports.remove(self.supports.ids[~kept])
        self.labels, self.entropies = labels[kept], entropies[kept]
