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


def _running(model: Model) -> dict[str, Tensor]:
    return {
        name: each for name, each in model.named_buffers() if name.endswith(("running_mean", "running_var"))
    }


def _joined(model: Model) -> Tensor:
    return flat(model, _running(model).values())


class Teacher(Memory):
    """A slow average of the adapting weights teaches the model, and gives the answers.

    It replaces the head's logits, so list it first. Its batch norm keeps statistics of its own, since the
    model's suit only the model's weights.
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
        self.statistics: Tensor | None = _joined(model)
        """None in a file from before the teacher had any: it starts from the model's."""
        self._model, self._jitter = model, jitter(model, self.options)
        # Within one step: the batch and the logits of the last lesson, and the answer to serve.
        self._lesson: tuple[Tensor, Tensor] | None = None
        self._served: Tensor | None = None

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore(state)
        self._lesson = self._served = None

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        with torch.no_grad():
            if self.statistics is None:
                self.statistics = _joined(model)
            taught = target.again(parameters=self._own(self.slow), track=self._lesson is None).logits
            taught = self._averaged(target) if self._is_hard(target) else taught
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
        return target.again(parameters=self._own(self.slow)).logits

    def _own(self, weights: Tensor) -> dict[str, Tensor]:
        """The statistics are views, so a pass that tracks them writes to the teacher's state."""
        named = by_name(self._model, weights)
        if self.statistics is None or not (running := _running(self._model)):
            return named
        return named | dict(
            zip(running, self.statistics.split(list(map(len, running.values()))), strict=True)
        )

    def _averaged(self, target: Embedded) -> Tensor:
        slow = self._own(self.slow)
        views = (target.again(parameters=slow, transform=self._jitter) for _ in range(self.options.views))
        return torch.stack([view.logits for view in views]).mean(0)

    def _is_hard(self, target: Embedded) -> bool:
        if not self.options.views:
            return False
        source = target.again(parameters=self._own(self.anchor)).logits
        return bool(source.softmax(1).amax(1).mean() < self.options.confidence)
