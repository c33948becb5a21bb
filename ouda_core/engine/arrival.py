"""A batch on its way through the trunk, which runs only for those who ask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from ouda_core.engine.learner import Learner
from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.model import Layer
from ouda_core.networks.table import Inputs
from ouda_core.trunk.trunk import Trunk


def classes_of(logits: Tensor) -> np.ndarray:
    """By the probabilities, as the user would find them: logits that differ may round to a tie."""
    return logits.softmax(1).cpu().numpy().argmax(1)


@dataclass
class Arrival:
    trunk: Trunk
    inputs: Inputs | None
    """May be left out where `plain` is given, and the method needs nothing else."""
    plain: Tensor | None
    """The trunk's output with nothing corrected, once it is known."""
    augment: Callable[[Tensor], Tensor] | None
    answer_as_fitted: Callable[["Arrival"], Tensor]
    _source_classes: np.ndarray | None = None
    """They may be known before the logits, from a pass over many batches."""
    _source_logits: Tensor | None = None

    def outputs(self, learner: Learner | None = None, *, track: bool = False) -> Tensor:
        """The trunk's output, as the learner's memories correct it. With `track` they learn as they do."""
        if learner is None or not learner.at_work(learner.correcting):
            if self.plain is None:
                assert self.inputs is not None
                self.plain = self.trunk(self.inputs)
            return self.plain
        assert self.inputs is not None
        outputs, changed = self._corrected(self.inputs, learner, track)
        if changed:
            return outputs
        self.plain = outputs if self.plain is None else self.plain
        return self.plain

    def embed(
        self, learner: Learner, outputs: Tensor, *, alone: bool = False, track: bool = False
    ) -> Embedded:
        """The target that hooks are handed, from this batch's `outputs`."""
        return replace(
            learner.embed(outputs, None, alone=alone, track=track),
            corrected=outputs is not self.plain,
            inputs=self._on_device() if learner.replaying and not alone else None,
            again=partial(self._again, learner, outputs, alone),
        )

    def with_inputs(self, inputs: Tensor) -> "Arrival":
        return Arrival(self.trunk, inputs, None, self.augment, self.answer_as_fitted)

    def part(self, rows: np.ndarray) -> "Arrival":
        assert self.inputs is not None
        plain = None if self.plain is None else self.plain[rows]
        return Arrival(self.trunk, self.inputs[rows], plain, self.augment, self.answer_as_fitted)

    def _again(
        self,
        learner: Learner,
        outputs: Tensor,
        alone: bool,
        *,
        parameters: Mapping[str, Tensor] | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
        track: bool = False,
        corrected: bool = True,
    ) -> Embedded:
        if transform:
            if not (learner.method.needs_inputs or learner.correcting):
                raise TypeError("to give `again` a `transform`, set `transforms_pictures = True`")
            inputs = transform(self._on_device())
            outputs = self._corrected(inputs, learner, False)[0] if corrected else self.trunk(inputs)
        return learner.embed(outputs, parameters, alone=alone, track=track)

    def _on_device(self) -> Tensor:
        if not isinstance(self.inputs, Tensor):
            raise TypeError("the source model answers without its inputs: transform them only after a step")
        return self.inputs.to(self.trunk.device)

    def source_logits(self) -> Tensor:
        """The fitted composition's answer. It is kept here alone, and computed for whoever asks first."""
        if self._source_logits is None:
            self._source_logits = self.answer_as_fitted(self)
        return self._source_logits

    def source_classes(self) -> np.ndarray:
        if self._source_classes is None:
            self._source_classes = classes_of(self.source_logits())
        return self._source_classes

    @property
    def has_source_answer(self) -> bool:
        return self._source_classes is not None or self._source_logits is not None

    def _corrected(self, inputs: Inputs, learner: Learner, track: bool) -> tuple[Tensor, bool]:
        changed = False

        def visit(layer: Layer, values: Tensor) -> Tensor:
            nonlocal changed
            corrected = learner.correct_layer(layer, values, track=track)
            changed = changed or corrected is not values
            return corrected

        layers: Sequence[Layer] = learner.model.layers if learner.correcting else ()
        return self.trunk(inputs, layers, visit), changed
