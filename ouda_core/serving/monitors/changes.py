"""How many of the answers does adaptation change?"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from torch import Tensor

from ouda_core.drift.recent import Recent
from ouda_core.drift.witness import Record
from ouda_core.engine.arrival import Arrival
from ouda_core.engine.engine import Engine
from ouda_core.serving.monitors.monitor import Answered, Monitor, Streams
from ouda_core.support.errors import UserError

# In compared answers, which pins the share down to a few percent.
_HORIZON = 100
# Where nobody asks for the source model's answers, it still answers this share of the samples.
_COMPARED = 0.1
# A batch of so few numbers costs no more than a part of it.
_COMPARED_WHOLE = 1024
# Multiples of the golden ratio spread evenly, and keep step with no period of the stream.
_GOLDEN = (5**0.5 - 1) / 2


class Changes(Monitor):
    @property
    def samples(self) -> int:
        return int(self.record.get("samples", 0))

    @property
    def _recent(self) -> Recent:
        return Recent.unpacked(self.record["recent"]) if self.record else Recent()

    def see(self, answered: Answered) -> None:
        answers = answered.served
        changed, recent = self._compare(answered.engine, answered.batch, answers), self._recent
        recent = recent if changed is None else recent.after(changed[:, None], _HORIZON)
        self.record = {"samples": np.array(self.samples + len(answers)), "recent": recent.packed()}

    def see_each(self, answered: Answered, streams: Streams) -> Sequence[Record]:
        def after(record: Record, changed: np.ndarray) -> Record:
            recent = Recent.within(record, "recent").after(changed, _HORIZON)
            return {"samples": np.array(record.get("samples", 0) + len(changed)), "recent": recent.packed()}

        return streams.after("changes", after, (answered.served != answered.batch.source_classes())[:, None])

    def report(self, engine: Engine) -> dict[str, Any]:
        recent = self._recent
        return {
            "samples": self.samples,
            "changed": min(1.0, float(recent.mean[0])) if recent.weight else 0.0,
        }

    def _compare(self, engine: Engine, batch: Arrival, answers: np.ndarray) -> np.ndarray | None:
        """For all of the answers or for some, whether the source model's differ."""
        if not engine.blueprint.method.adapts:
            return np.zeros(len(answers))
        if batch.has_source_answer:
            return answers != batch.source_classes()
        inputs = batch.inputs
        if not isinstance(inputs, Tensor) or engine.network.mixes_samples:
            # Such a batch cannot be taken apart, so some batches are compared whole.
            if (engine.steps - 1) * _GOLDEN % 1 >= _COMPARED:
                return None
        elif len(answers) == 1 or inputs.numel() > _COMPARED_WHOLE:
            rows = np.flatnonzero((self.samples + np.arange(len(answers))) * _GOLDEN % 1 < _COMPARED)
            if not len(rows):
                return None
            plain = None if batch.plain is None else batch.plain[rows]
            batch, answers = engine.receive(inputs[rows], plain), answers[rows]
        with suppress(UserError):  # The batch has been answered, whatever the source model makes of it.
            return answers != batch.source_classes()
        return None
