"""The weight- and augmentation-averaged teacher of CoTTA (https://arxiv.org/abs/2203.13591) and RoTTA."""

from collections.abc import Mapping
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model, Reference
from ouda_plugins.jitter import JitterOptions, jitter
from ouda_plugins.losses import cross_entropies, weighted_mean
from ouda_plugins.memories.parts.flat import by_name, flat


class Teacher(Memory):
    """A slow average of the adapting weights teaches the model, and gives the answers.

    It replaces the head's logits, so list it first.
    """

    class Options(JitterOptions, Memory.Options):
        momentum: float = Field(default=0.999, ge=0, lt=1)
        """The share of the teacher that each descent keeps."""
        views: int = Field(default=32, ge=0, le=256)
        """On a hard batch, the teacher averages its logits over this many jittered copies."""
        confidence: float = Field(default=0.92, ge=0, le=1)
        """A batch is hard if the source model's mean top probability on it is below this."""
        student: Literal["plain", "jittered"] = "plain"
        """What the model sees as it learns the teacher's answer."""

    options: Options
    leaves_weights = True
    unchanging = ("anchor",)

    @property
    def transforms_pictures(self) -> bool:  # type: ignore[override]
        return self.options.views > 0 or self.options.student == "jittered"

    def setup(self, model: Model) -> None:
        self.anchor = flat(model).detach()
        self.slow = self.anchor.clone()
        self._model, self._jitter = model, jitter(model, self.options)
        # Within one step: the batch and the logits of the last lesson, and the answer to serve.
        self._lesson: tuple[Tensor, Tensor] | None = None
        self._served: Tensor | None = None

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore(state)
        self._lesson = self._served = None

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        with torch.no_grad():
            taught = self._averaged(target) if self._is_hard(target) else self._plain(target)
        self._lesson = target.trunk, taught
        student = target.again(transform=self._jitter) if self.options.student == "jittered" else target
        return weighted_mean(cross_entropies(student.logits, taught), target)

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        lesson, self._lesson = self._lesson, None
        # Both papers answer by the teacher as it was before this step.
        self._served = lesson[1] if lesson and lesson[0] is target.trunk else target.once(self._plain)
        if lesson:
            self.slow = flat(model).lerp(self.slow, self.options.momentum)

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        if answer.moment == "after" and self._served is not None:
            return self._served
        return target.once(self._plain)

    def _plain(self, target: Embedded) -> Tensor:
        return target.again(parameters=by_name(self._model, self.slow)).logits

    def _averaged(self, target: Embedded) -> Tensor:
        slow = by_name(self._model, self.slow)
        views = (target.again(parameters=slow, transform=self._jitter) for _ in range(self.options.views))
        return torch.stack([view.logits for view in views]).mean(0)

    def _is_hard(self, target: Embedded) -> bool:
        if not self.options.views:
            return False
        source = target.again(parameters=by_name(self._model, self.anchor)).logits
        return bool(source.softmax(1).amax(1).mean() < self.options.confidence)
