"""A watch for collapse, with the source model to fall back on."""

import math

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model, Notice, decayed

# Collapse is answers that cover at most this share of the classes that the source model's cover.
_NARROWING = 0.6
# The source model sees a stream of one class if its favourite has this many times the next one's votes.
_DOMINANCE = 2.0
_LONGEST_HOLD = 32


class Guard(Memory):
    """Resets the adaptation when its answers narrow to few classes against the source model's word.

    It judges, and for a while replaces, the answer of the memories listed before it.
    """

    class Options(Memory.Options):
        horizon: PositiveInt = 200
        """The comparison forgets over this many samples, and starts after half as many."""
        disagreement: float = Field(default=0.3, gt=0, lt=1)
        """The least share of the source model's confidence that the answers must contradict."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.trips = 0
        self.held = 0
        self._start(model)

    def _start(self, model: Model) -> None:
        self.samples = 0
        self.adapted_votes = torch.zeros(model.classes, device=model.device)
        self.source_votes = torch.zeros(model.classes, device=model.device)
        self.contradicted = torch.zeros((), device=model.device)

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        return answer.source_logits() if self.held else answer.logits

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        # Votes count by the source model's lead, because overruling its doubts is adaptation's job.
        best, classes = answer.source_logits().softmax(1).topk(2)
        leads, source, adapted = best[:, 0] - best[:, 1], classes[:, 0], answer.received.argmax(1)
        count, horizon = len(target), self.options.horizon
        self.adapted_votes = decayed(self.adapted_votes, count, horizon).index_add_(0, adapted, leads)
        self.source_votes = decayed(self.source_votes, count, horizon).index_add_(0, source, leads)
        self.contradicted = decayed(self.contradicted, count, horizon) + leads[adapted != source].sum()
        self.samples += len(target)
        self.held = max(0, self.held - len(target))
        if 2 * self.samples < self.options.horizon or not self._collapsed():
            return None
        # Each trip holds twice as long, so a method that always collapses ends as the source model.
        self.trips += 1
        self.held = self.options.horizon * min(2**self.trips, _LONGEST_HOLD)
        self._start(model)
        return Notice("the guard saw the answers collapse, and fell back to the source model", reset=True)

    def _collapsed(self) -> bool:
        if self.contradicted <= self.options.disagreement * self.source_votes.sum():
            return False
        votes, favourites = self.source_votes.topk(2)
        if votes[0] > _DOMINANCE * votes[1] and favourites[0] == self.adapted_votes.argmax():
            return False
        return _classes_covered(self.adapted_votes) < _NARROWING * _classes_covered(self.source_votes)


def _classes_covered(votes: Tensor) -> float:
    return math.exp(torch.special.entr(votes / votes.sum()).sum())
