"""How fast the statistics of a stream of pictures forget."""

from collections.abc import Iterable

import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor

from ouda_core import Model, Reference, Stateful, decayed
from ouda_plugins.crowding import unevenness

# Cohen's kappa of successive answers, from what chance gives to what runs of mostly wrong answers do.
_REPEATING = (0.05, 0.15)
# As shares of the model's confidence on the source. Answers below the first are mostly guesses, which
# gather in the class that the drift resembles, so their mix counts only from there, and fully at the second.
_SURE = (0.5, 0.75)
# In samples: the answers in which runs are seen, and the latest pictures, in which a jump is.
_ANSWERS, _LATEST = 200, 32
# Two classes lie at most twice as far apart as each from the middle, which is four times in squares.
_CLASSES_APART = 4.0
# Times the squared distance that chance gives: about the upper end of its range.
CHANCE = 2.0


class PaceOptions(BaseModel, use_attribute_docstrings=True):
    horizons: tuple[PositiveInt, PositiveInt] = (250, 1500)
    """The statistics forget over this many pictures: if the classes are mixed, and if they come in runs."""
    trust: float = Field(default=1.0, ge=0, le=1)
    """How far the goal follows the answers' mix. The rest is the source's, so that a bias fades."""


class Pace(Stateful):
    """The weight of the pictures seen so far. It lasts over many runs of a class, and ends at a jump."""

    def __init__(self, model: Model, options: PaceOptions) -> None:
        self._model, self._options = model, options
        self.weight = 0.0
        self.latest_weight = 0.0
        self.mean: Tensor | None = None
        self.latest: Tensor | None = None
        self.votes = torch.zeros(model.classes, device=model.device)
        self.previous = -1
        self.answers, self.repeats = 0.0, 0.0
        self.voters, self.confidence, self.usual_confidence = 0.0, 0.0, 1.0

    def consolidate(self, source: Iterable[Reference]) -> None:
        self.usual_confidence = float(torch.cat([_confidence(batch.logits) for batch in source]).mean())

    def admit(self, scores: Tensor, class_size: float) -> float:
        """Take in the pictures' standard scores, and return what is kept of the earlier pictures' weight."""
        count, mean, before = len(scores), scores.mean(0), self.weight
        if self.mean is None or self.latest is None:
            self.mean = self.latest = mean
        self.latest_weight = decayed(self.latest_weight, count, _LATEST / 2) + count
        self.latest = self.latest.lerp(mean, count / self.latest_weight)
        limit = (
            _CLASSES_APART * class_size * self.in_runs
            + 0.25
            + CHANCE / min(self.latest_weight, max(before, 1))
        )
        distance = float((self.latest - self.mean).square().mean())
        if distance > limit:
            self.weight = min(self.weight, _LATEST) * limit / distance
        mixed, in_runs = self._options.horizons
        self.weight = decayed(self.weight, count, mixed + self.in_runs * (in_runs - mixed))
        kept = self.weight / before if before else 0.0
        self.weight, self.votes = self.weight + count, kept * self.votes
        self.voters, self.confidence = kept * self.voters, kept * self.confidence
        self.mean = self.mean.lerp(mean, count / self.weight)
        return kept

    def observe(self, logits: Tensor) -> None:
        classes = (answers := logits.argmax(1)).tolist()
        self.voters += len(classes)
        self.confidence += float(_confidence(logits).sum())
        repeats = sum(map(int.__eq__, classes, [self.previous, *classes]))
        self.repeats = decayed(self.repeats, len(classes), _ANSWERS) + repeats
        self.answers = decayed(self.answers, len(classes), _ANSWERS) + len(classes)
        self.votes, self.previous = self.votes + answers.bincount(minlength=len(self.votes)), classes[-1]

    @property
    def _kappa(self) -> float:
        chance = float(self._model.shares.square().sum())
        return (self.repeats / max(self.answers, 1) - chance) / max(1 - chance, 1e-9)

    @property
    def in_runs(self) -> float:
        return within(self._kappa, _REPEATING)

    @property
    def hidden_by_errors(self) -> float:
        """How much more uneven classes in runs are than their answers: errors break up both alike."""
        return 1 / self._kappa if self._kappa > _REPEATING[0] else 1.0

    @property
    def excess(self) -> Tensor:
        """Of each class's believed share over its share of the source."""
        if not self.voters:
            return self.votes
        trust = self._options.trust * within(self.confidence / self.voters / self.usual_confidence, _SURE)
        return trust * (self.votes / self.voters - self._model.shares)

    @property
    def uneven(self) -> float:
        """Of the answers to those pictures. Until the first are in, the stream may be a single class."""
        total = self.votes.sum()
        found = unevenness(self.votes / total, self._model.shares, total)
        return float(found.nan_to_num(1).clamp(0, 1))


def _confidence(logits: Tensor) -> Tensor:
    return logits.softmax(1).amax(1)


def within(value: float, ends: tuple[float, float]) -> float:
    """From 0 at the first end to 1 at the second."""
    return min(1.0, max(0.0, (value - ends[0]) / (ends[1] - ends[0])))
