"""Which samples are of no class that the model knows, and how many of the recent ones?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ouda_core.drift.recent import Recent
from ouda_core.drift.witness import Record
from ouda_core.engine.engine import Engine
from ouda_core.serving.health import USUAL_SHARE
from ouda_core.serving.monitors.drift import Drift
from ouda_core.serving.monitors.monitor import HORIZON, Answered, Monitor, Streams
from ouda_core.serving.reliability import below_top, tempered

# New samples can score above 1 three times as often as those that the model was trained on.
_MANY = 0.2
# In deviations of a row's strangeness: what an answer adds that gives its class no probability.
_DOUBT = 3.0
# In deviations. A wild row then counts as a few odd ones.
_STRANGEST = 4.0
# Of a table's rows that come one by one, one in so many counts, as each costs a fifth of a step.
_LONE = 8
# In deviations of the recent signs, which one sample in six passes. A drift can lift nearly all scores
# above 1, and a method that left all of those out would learn nothing.
_STANDING_OUT = 1.0


class Unknown(Monitor):
    """A table's row is unknown if it lies far from the source's rows and its answer is unsure. Any other
    sample is if no class's logit stands out. Both are judged as the method has corrected them."""

    def __init__(self, drift: Drift) -> None:
        super().__init__()
        self._drift = drift

    def rehearse(self, logits: np.ndarray, rows: np.ndarray) -> None:
        witness = self._drift.witness
        found = witness.strangeness({}, rows, corrected=False) if witness else None
        self.fitted = {}
        if found is not None:
            # New rows have a mean of 0 and a deviation of 1, and these have shaped the groups.
            found = (found - found.mean()) / max(found.std(), 1e-3)
            self.fitted = {"by_rows": np.array(True)}
        middle, limit = np.quantile(_signs(logits, found), (0.5, 1 - USUAL_SHARE))
        self.fitted = {**self.fitted, "scale": np.array([limit, max(limit - middle, 1e-3)])}

    def scores(self, answered: Answered) -> np.ndarray:
        """A half for the usual source sample, and twice that for each step as far as its limit."""
        if not self.fitted:
            return np.full(len(answered.head), np.nan)
        limit, unit = self.fitted["scale"]
        return np.exp2(np.minimum((_signs(answered.head, self._strangeness(answered)) - limit) / unit, 64))

    def stand_out(self, head: np.ndarray) -> np.ndarray:
        """Whether each sample scores above 1, and well above the recent ones. Not for a table's rows."""
        if not self.fitted or "by_rows" in self.fitted:
            return np.zeros(len(head), bool)
        rows = self._rows(_signs(head, None), 0)
        mean, square = self._recent.after(rows, HORIZON).mean[2:]
        return rows[:, 2] > max(0, mean + _STANDING_OUT * max(square - mean**2, 0) ** 0.5)

    def measure(self, answered: Answered) -> np.ndarray:
        strangeness = self._strangeness(answered)
        bounded = 0 if strangeness is None else np.minimum(strangeness, _STRANGEST)
        return self._rows(_signs(answered.head, strangeness), bounded)

    def _rows(self, signs: np.ndarray, strangeness: np.ndarray | float) -> np.ndarray:
        """Whether it is unknown; its strangeness; how far its sign is above the limit, and that squared."""
        rows, above = np.empty((len(signs), 4)), signs - self.fitted["scale"][0]
        rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] = above > 0, strangeness, above, above * above
        return rows

    def see(self, answered: Answered) -> None:
        is_sampled = len(answered.head) == 1 and "by_rows" in self.fitted
        if self.fitted and not (is_sampled and answered.engine.steps % _LONE):
            rows = self.measure(answered)
            self.record = {
                "recent": self._recent.after(rows, HORIZON / (_LONE if is_sampled else 1)).packed()
            }

    def see_each(self, answered: Answered, streams: Streams) -> Sequence[Record]:
        def after(record: Record, rows: np.ndarray) -> Record:
            return {"recent": Recent.within(record, "recent").after(rows, HORIZON).packed()}

        return streams.after("unknown", after, self.measure(answered)) if self.fitted else ()

    def _strangeness(self, answered: Answered) -> np.ndarray | None:
        witness = self._drift.witness
        if "by_rows" not in self.fitted or witness is None:
            return None
        if (rows := self._drift.rows(answered.engine, answered.batch)) is None:
            return np.zeros(len(answered.head))
        return witness.strangeness(self._drift.record, rows, corrected=answered.corrected)

    @property
    def _recent(self) -> Recent:
        return Recent.within(self.record, "recent")

    @property
    def strangeness(self) -> float:
        """The mean of a table's recent rows after their correction, in deviations of the source's."""
        return float(self._recent.mean[1]) if self.record else 0.0

    def report(self, engine: Engine) -> dict[str, Any]:
        if not self.record:
            return {"unknown_share": None}
        share = min(float(self._recent.mean[0]), 1.0)
        many = share > _MANY + (_MANY / self._recent.samples) ** 0.5
        notice = (
            f"Many samples are unlike the known classes: {share:.0%} of the recent ones, against "
            f"{USUAL_SHARE:.0%} of the source. They may be of a new class, or too damaged to tell."
        )
        return {"unknown_share": share, "notices": (notice,) * many}


def _signs(logits: np.ndarray, strangeness: np.ndarray | None) -> np.ndarray:
    if strangeness is None:
        return below_top(logits).mean(1)
    return strangeness + _DOUBT * (1 - tempered(logits, 1.0).max(1))
