"""Is the input still like the source's? No method changes what this is measured on, so none can hide it."""

from typing import Any

import numpy as np

from ouda_core.drift.witness import FEWEST_SOURCE_SAMPLES, Witness
from ouda_core.engine.arrival import Arrival
from ouda_core.engine.engine import Engine
from ouda_core.interfaces.finding import Finding
from ouda_core.serving.monitors.monitor import Monitor

_NAMED_COLUMNS = 5
# Of an input with more, such as a hyperspectral picture, evenly spaced ones are watched.
_MOST_CHANNELS = 64
NO_WITNESS = (
    "Drift cannot be measured, nor the accuracy estimated, since the model has not seen "
    f"{FEWEST_SOURCE_SAMPLES} or more source samples with numbers in them. Give `source` to `wrap` or "
    "`load`, or `--source` to `ouda adapt`."
)


def watched_rows(engine: Engine, batch: Arrival, kind: type[Witness]) -> np.ndarray:
    """A table's measurements with NaN for a gap, a picture's summary, or the source model's features."""
    values, shape = engine.network.measurements(batch.inputs), engine.blueprint.inputs.shape
    if values is None:
        return engine.source_features(batch).cpu().numpy()
    if values.ndim == 2:
        return values
    # A signal is longer than it has channels, whichever comes first.
    if values.ndim == 3 and shape[0] > shape[-1]:
        values = values.swapaxes(1, 2)
    return kind.summarise(values[:, :: -(-values.shape[1] // _MOST_CHANNELS)])


class Drift(Monitor):
    witness: Witness | None = None

    def finding(self) -> Finding | None:
        return self.witness.finding(self.record) if self.witness else None

    @property
    def alarm(self) -> bool:
        return bool(self.witness and self.witness.gist(self.record).alarm)

    @property
    def by_classes(self) -> float:
        return self.witness.by_classes(self.record) if self.witness else 1.0

    def rows(self, engine: Engine, batch: Arrival) -> np.ndarray | None:
        """None if the witness cannot judge the batch."""
        if not self.witness or batch.inputs is None:
            return None
        rows = watched_rows(engine, batch, type(self.witness))
        return rows if rows.shape[1] == self.witness.width else None

    def meet(self, engine: Engine, batch: Arrival) -> None:
        if self.witness and (rows := self.rows(engine, batch)) is not None:
            self.record = self.witness.see(self.record, rows)

    def report(self, engine: Engine) -> dict[str, Any]:
        if (found := self.finding()) is None:
            return {"drift": None, "alarm": False, "cause": None, "columns": {}, "notices": (NO_WITNESS,)}
        each, names, moved = found.columns, engine.network.column_names(engine.blueprint.inputs), {}
        if names and each is not None:
            moved = {names[place]: float(each[place]) for place in np.argsort(-each)[:_NAMED_COLUMNS]}
        return {
            "drift": found.drift,
            "alarm": found.alarm,
            "cause": found.cause,
            "columns": moved,
        }

    def lines(self, engine: Engine) -> list[str]:
        """What the rehearsal on the source found."""
        names = engine.network.column_names(engine.blueprint.inputs)
        return self.witness.lines(names) if self.witness else [NO_WITNESS]
