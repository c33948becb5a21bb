"""A classifier that only gives probabilities, as a network whose features are its probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.estimator.body import Estimator
from ouda_core.networks.estimator.boosters import Booster
from ouda_core.networks.estimator.parts import columns_of, parts, spelt_as
from ouda_core.networks.estimator.reading import Reading, of_cells
from ouda_core.networks.estimator.requirements import classes_of, require_estimator
from ouda_core.networks.estimator.signature import are_alike
from ouda_core.networks.network import Network
from ouda_core.networks.table import Table
from ouda_core.support.errors import UserError

# The logit of a probability of 0: finite, and 0 again after a softmax in float32.
_IMPOSSIBLE = -110.0


class Logarithm(nn.Module):
    def forward(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp_min(0).log().clamp_min(_IMPOSSIBLE)


@dataclass(kw_only=True)
class EstimatorNetwork(Network):
    """Only the measurements among its columns are watched and corrected."""

    body: Estimator
    has_gradients = False

    @classmethod
    def of(cls, model: Any, inputs: InputSpec, reading: Reading) -> "EstimatorNetwork":
        """Refuses an estimator of other classes or columns than those described."""
        require_estimator(model)
        wrong = "module: it must be the estimator that was wrapped"
        if classes_of(model) not in (None, reading.labels):
            raise UserError(f"{wrong}, of the classes {reading.labels}")
        (names, width), known = columns_of(model), inputs.columns or ()
        if (names and known and spelt_as(names, known) != known) or width not in (0, *inputs.shape):
            raise UserError(f"{wrong}, but takes other columns")
        body = Estimator(model, inputs, reading)
        if reading.signature and not are_alike(reading.signature, body.signature()):
            raise UserError(
                f"{wrong}, but is another, or was fitted again since. The file would correct its input "
                "towards the old source: wrap it anew, with the source that it was fitted on"
            )
        example = Table.of(None, (), np.zeros((1, len(reading.measured))), np.empty(0))
        return cls(body=body, head=Logarithm(), prepare=body.prepare, example=example)

    def take_read(self, samples: Any) -> Any:
        body = self.body
        return body.prepare(of_cells(samples, body.inputs.columns, body.reading))

    def own_model(self) -> Any:
        return self.body.model

    def placed(self, inputs: Table, device: torch.device) -> Table:
        return inputs.to(device)

    def columns(self, inputs: Table) -> Tensor | None:
        return super().columns(inputs.measured)

    def with_columns(self, inputs: Table, values: Tensor) -> Table:
        return inputs.corrected(values)

    def column_names(self, spec: InputSpec) -> Sequence[str]:
        return [spec.columns[place] if spec.columns else str(place) for place in self.body.reading.measured]

    def measurements(self, inputs: Table) -> np.ndarray:
        return inputs.exact

    @property
    def shows_its_habits(self) -> bool:
        """scikit-learn and the boosters may answer on several threads, and leave torch's generator alone."""
        found = parts(self.body.model) or [None]
        return all(
            isinstance(each, Booster) or type(each).__module__.startswith("sklearn.") for each in found
        )

    def require_traceable(self) -> None:
        raise UserError("ouda cannot put an estimator into ONNX: use `save`, and serve it from Python")

    def own_labels(self, classes: Sequence[str]) -> Sequence[Any]:
        return self.body.reading.labels

    def weights(self) -> dict[str, Tensor]:
        raise UserError("an estimator has no weights to export: what adapted lies around it, so use `save`")

    def recipe(self) -> dict[str, Any]:
        return {"estimator": self.body.reading.model_copy(update={"signature": self.body.signature()})}
