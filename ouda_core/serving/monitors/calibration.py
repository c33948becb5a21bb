"""By what must the logits be divided now, for the answers to be as confident as they are right?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ouda_core.drift.recent import Recent
from ouda_core.drift.stacks import stacked
from ouda_core.drift.witness import Record
from ouda_core.engine.engine import Engine
from ouda_core.serving.monitors.monitor import Answered, Monitor, Streams
from ouda_core.serving.monitors.unknown import Unknown
from ouda_core.serving.reliability import Reliability, bounded, margins_and_spreads

# In samples: shorter than the estimate's, since each answer is served at the temperature of its moment.
_HORIZON = 100
# A smaller margin is rounding.
_TIE = 1e-6


class Calibration(Monitor):
    """The head's margins show the drift. A memory may stretch them at will, so its stretch is divided out."""

    def __init__(self, unknown: Unknown) -> None:
        super().__init__()
        self._unknown = unknown

    @property
    def reliability(self) -> Reliability:
        return Reliability(**self.fitted)

    def measure(self, head: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The head's margin and spread, the method's margin, and the first of them bounded."""
        rows = np.empty((len(head), 4))
        rows[:, :2] = margins_and_spreads(head)
        rows[:, 2] = rows[:, 0] if logits is head else margins_and_spreads(logits)[:, 0]
        rows[:, 3] = bounded(rows[:, 0], self.fitted["temperature"])
        return rows

    def _after(self, head: np.ndarray, logits: np.ndarray) -> Recent:
        return Recent.within(self.record, "recent").after(self.measure(head, logits), _HORIZON)

    def see(self, answered: Answered) -> None:
        if self.fitted:
            self.record = {"recent": self._after(answered.head, answered.logits).packed()}

    def see_each(self, answered: Answered, streams: Streams) -> Sequence[Record]:
        def after(record: Record, rows: np.ndarray) -> Record:
            return {"recent": Recent.within(record, "recent").after(rows, _HORIZON).packed()}

        if not self.fitted:
            return ()
        return streams.after("calibration", after, self.measure(answered.head, answered.logits))

    def temperatures(self, streams: Streams) -> np.ndarray:
        """For each of the streams, which have seen a batch."""
        recent = Recent.within(stacked([each["calibration"] for each in streams.records]), "recent")
        head, _, refined, _ = recent.mean.T
        stretches = np.divide(refined, head, out=np.ones(len(head)), where=np.minimum(head, refined) > _TIE)
        return self.fitted["temperature"] * stretches

    def temperature(self, alarm: bool, coming: tuple[np.ndarray, np.ndarray] | None = None) -> float:
        """`coming` are the head's logits and the method's for a batch that has not been seen yet."""
        recent = self._after(*coming) if coming else Recent.within(self.record, "recent")
        temperature = float(self.fitted["temperature"])
        if not recent.weight:
            return temperature
        head, spread, refined, margin = recent.mean.tolist()
        if alarm:
            temperature = self.reliability.after_drift(margin, spread, self._unknown.strangeness)
        return temperature * refined / head if min(head, refined) > _TIE else temperature

    @property
    def margin_kept(self) -> float:
        """The recent margins as a share of the source's."""
        return float(Recent.within(self.record, "recent").mean[-1] / max(self.fitted["margin"], _TIE))

    def report(self, engine: Engine) -> dict[str, Any]:
        return {}
