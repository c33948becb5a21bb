"""RoTTA's balanced memory (CSTU) and timeliness reweighting: https://arxiv.org/abs/2303.13899."""

import math

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model
from ouda_plugins.losses import entropies


class Buffer(Memory):
    """Keeps recent, confident inputs, evenly over the predicted classes, and learns from those instead."""

    class Options(Memory.Options):
        size: int = Field(default=64, ge=1, le=4096)
        """The most inputs that it keeps."""
        every: PositiveInt = 64
        """Samples of the stream between descents. There is at most one on each step."""
        age_weight: NonNegativeFloat = 1.0
        """λ_t: how much age counts against an input."""
        doubt_weight: NonNegativeFloat = 1.0
        """λ_u: how much the entropy of its answer does."""

    options: Options
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.inputs: Tensor | None = None
        self.classes = torch.full((self.options.size,), -1, device=model.device)
        """Each slot's predicted class; -1 while it is empty."""
        self.doubts = torch.zeros(self.options.size, device=model.device)
        self.arrivals = torch.zeros(self.options.size, dtype=torch.long, device=model.device)
        self.samples = 0
        self.due = False

    def replay_inputs(self, model: Model) -> tuple[Tensor, Tensor] | None:
        if self.inputs is None or not self.due:
            return None
        held = self.classes >= 0
        return self.inputs[held], ((self.arrivals[held] - self.samples) / self.options.size).sigmoid()

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        assert target.inputs is not None
        if self.inputs is None or self.inputs.shape[1:] != target.inputs.shape[1:]:
            self.inputs = target.inputs.new_zeros(self.options.size, *target.inputs.shape[1:])
            self.classes = torch.full_like(self.classes, -1)
        classes, doubts, arrivals = (
            each.cpu().numpy().copy() for each in (self.classes, self.doubts, self.arrivals)
        )
        new_doubts = (entropies(answer.logits.clamp_min(-1e4)) / math.log(model.classes)).tolist()
        for row, (label, doubt) in enumerate(zip(answer.logits.argmax(1).tolist(), new_doubts, strict=True)):
            scores = self._scores(self.samples + row - arrivals, doubts)
            slot = _slot_for(label, self._scores(np.zeros(1), np.array([doubt]))[0], classes, scores, model)
            if slot is not None:
                self.inputs[slot] = target.inputs[row]
                classes[slot], doubts[slot], arrivals[slot] = label, doubt, self.samples + row
        self.classes, self.doubts, self.arrivals = (
            torch.from_numpy(each).to(model.device) for each in (classes, doubts, arrivals)
        )
        self.due = (self.samples + len(target)) // self.options.every > self.samples // self.options.every
        self.samples += len(target)

    def _scores(self, ages: np.ndarray, doubts: np.ndarray) -> np.ndarray:
        """The paper's heuristic: the higher, the sooner an input goes."""
        staleness = 1 / (1 + np.exp(-ages / self.options.size))
        return self.options.age_weight * staleness + self.options.doubt_weight * doubts


def _slot_for(label: int, score: float, classes: np.ndarray, scores: np.ndarray, model: Model) -> int | None:
    """A class below its share takes a free slot or one of the fullest class; any other, one of its own."""
    counts = np.bincount(classes[classes >= 0], minlength=model.classes)
    if counts[label] >= len(classes) / model.classes:
        rivals = classes == label
    elif classes.min() < 0:
        return int(classes.argmin())
    else:
        rivals = counts[classes] == counts.max()
    worst = int(np.where(rivals, scores, -np.inf).argmax())
    return worst if scores[worst] > score else None
