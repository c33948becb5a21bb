"""What the drift of a model's input is measured on. No method changes it, so it serves them all."""

import numpy as np
from torch import Tensor

from ouda_core.engine.engine import Engine
from ouda_core.inputs.table import Inputs, Table
from ouda_core.monitoring.gauge import SourceRows
from ouda_core.monitoring.spectrum import spectrum

# Of an input with more, such as a hyperspectral picture, evenly spaced ones are watched.
_MOST_CHANNELS = 64


def gauged_rows(engine: Engine, inputs: Inputs, outputs: Tensor | None) -> np.ndarray:
    """A table's measurements, a picture's spectrum, or else the source model's features.

    A table's gaps are NaN. `outputs` are the plain trunk's, if they are at hand.
    """
    spec = engine.blueprint.inputs
    if isinstance(inputs, Table):
        return inputs.exact
    if engine.network.prepare:
        with engine.random.active(advance=False):
            outputs = engine.trunk(inputs) if outputs is None else outputs
            return engine.embed(outputs, fitted=True).features.cpu().numpy()
    if inputs.ndim == 2:
        return inputs.cpu().numpy()
    # A signal is longer than it has channels, whichever comes first.
    if inputs.ndim == 3 and spec.shape[0] > spec.shape[-1]:
        inputs = inputs.mT
    return spectrum(inputs[:, :: -(-inputs.shape[1] // _MOST_CHANNELS)].cpu().numpy())


class SourceGauging:
    """Shows the labelled source to the gauge, batch by batch, unless the model has a gauge already."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._rows = engine, SourceRows()
        self.is_needed = engine.watch.gauge is None

    def add(self, inputs: Inputs, outputs: Tensor | None, labels: Tensor) -> None:
        if self.is_needed:
            # The source comes in large batches, in which a gap can borrow from another row.
            rows = (
                inputs.measured.numpy()
                if isinstance(inputs, Table)
                else gauged_rows(self._engine, inputs, outputs)
            )
            self._rows.add(rows, labels.cpu().numpy())

    def finish(self) -> None:
        if self.is_needed:
            self._engine.watch.gauge = self._rows.gauge(rotate=self._engine.blueprint.inputs.kind == "images")
