"""What ouda asks of a model. These are the answers of one that a backbone has built."""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.inputs.prepare import ReadSamples, prepare_read
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.batches import Intake
from ouda_core.networks.table import Inputs
from ouda_core.support.rows import Rows

if TYPE_CHECKING:
    from ouda_core.networks.function.network import FunctionNetwork
    from ouda_core.networks.own.fields import Fields
    from ouda_core.networks.own.network import OwnNetwork

ENCODER_PARTS = ("body", "last_stage", "bottleneck")
Reach = Literal["all", "plain", "columns"]
"""Where values are corrected. A stored model keeps the places that it was fitted with, which in older files
are only the `plain` batch norms of torch and timm or, for a compiled module, only the `columns`."""


@dataclass(kw_only=True)
class Network:
    """Four parts that run in turn. The trunk can end after `body` or after `last_stage`.

    Examples:
        >>> from torch import nn
        >>> from ouda_core import Network
        >>> network = Network(bottleneck=nn.Linear(12, 8), head=nn.Linear(8, 3))
    """

    body: nn.Module = field(default_factory=nn.Identity)
    """The early layers."""
    last_stage: nn.Module = field(default_factory=nn.Identity)
    """Left out by a network that cannot be cut there."""
    bottleneck: nn.Module = field(default_factory=nn.Identity)
    """The layers that end in the features."""
    head: nn.Module
    """From the features to the logits."""
    preprocessing: Preprocessing | None = None
    """None passes inputs on as they are."""
    augment: Callable[[Tensor], Tensor] | None = None
    """A random view of each prepared image in a batch, drawn from torch's global generator."""
    prepare: Callable[[Any], Any] | None = None
    """Turns a batch into the float tensor that `body` takes, or raises `UserError`. It gets what an `Adapter`
    is given, and a data set's samples as an array or a list of paths. None leaves that to ouda, which
    takes vectors and pictures."""
    example: Any = None
    """A small batch for trial passes, as `prepare` takes it. None stands for zeros in the inputs' shape."""
    measured: list[int] | None = None
    """The positions of a table's columns that may be watched and corrected. None stands for all."""
    reach: Reach = "all"

    @classmethod
    def around(
        cls,
        module: nn.Module | str,
        *,
        head: str | None = None,
        shape: "Sequence[int] | Fields | None" = None,
        preprocessing: Preprocessing | None = None,
        kept: Sequence[int] | None = None,
    ) -> "OwnNetwork":
        """A copy of a classifier, or of what the factory `package.module:function` returns, cut at its head.

        `head` defaults to the last linear layer. `shape` is that of one input; `preprocessing` settles it,
        and without either the first layer suggests it. `kept` limits the answers to these positions in
        the head. Raises `UserError` unless the parts give the module's own answer.
        """
        from ouda_core.networks.own.network import around  # It derives from this class.

        return around(module, head, shape, preprocessing, kept)

    @classmethod
    def closed(
        cls,
        model: Any,
        *,
        head: str | None = None,
        preprocessing: Preprocessing | None = None,
        kept: Sequence[int] | None = None,
    ) -> "FunctionNetwork":
        """A classifier of pictures that cannot be opened, such as the path of an ONNX file.

        `head` names one of several outputs. The backbone that builds it sets `has_gradients = False`.
        """
        from ouda_core.networks.function.network import examine  # It derives from this class.

        return examine(model, head=head, preprocessing=preprocessing, kept=kept)

    # How its batches are prepared.

    def take(self, batch: Any, spec: InputSpec) -> Inputs:
        """Check and prepare a batch that a caller hands over."""
        return self.prepare(batch) if self.prepare else Intake(spec, self.preprocessing)(batch)

    def take_read(self, samples: ReadSamples) -> Tensor:
        """Prepare samples of a data set, which were checked when they were read."""
        return self.prepare(samples) if self.prepare else prepare_read(samples, self.preprocessing)

    def rows(self, samples: ReadSamples) -> Rows:
        """A data set whose samples are prepared when they are taken."""
        if isinstance(samples, np.ndarray):
            return Rows(len(samples), lambda rows: self.take_read(samples[rows]))
        return Rows(len(samples), lambda rows: self.take_read([samples[row] for row in rows]))

    def trial_batch(self, spec: InputSpec) -> Inputs:
        if self.example is not None:
            return self.prepare(self.example) if self.prepare else self.example
        framed = self.preprocessing
        return torch.zeros(1, *((framed.channels, *framed.size) if framed else spec.shape))

    def placed(self, inputs: Any, device: torch.device) -> Inputs:
        """A prepared batch on the device, in the layout that is fastest there."""
        inputs = moved(inputs, device)
        return inputs.contiguous(memory_format=torch.channels_last) if inputs.ndim == 4 else inputs

    # Which of its input can be watched and corrected.

    def columns(self, inputs: Any) -> Tensor | None:
        """The numbers of a prepared batch that are a table's columns, if it has such."""
        inputs = self._measured_in(inputs)
        return inputs if inputs.ndim == 2 and inputs.is_floating_point() and inputs.shape[1] else None

    def with_columns(self, inputs: Any, values: Tensor) -> Inputs:
        if self.measured is None:
            return values
        return inputs.index_copy(1, torch.tensor(self.measured, device=inputs.device), values)

    def _measured_in(self, inputs: Tensor) -> Tensor:
        return inputs if self.measured is None else inputs[:, self.measured]

    def column_names(self, spec: InputSpec) -> Sequence[str] | None:
        """Of the columns that `measurements` gives; their positions if they have no names."""
        if spec.kind != "vectors" or self.prepare:
            return None
        places = range(spec.shape[0]) if self.measured is None else self.measured
        return [spec.columns[place] if spec.columns else str(place) for place in places]

    def measurements(self, inputs: Any) -> np.ndarray | None:
        """The batch as it was measured, with NaN for a gap. None if it is coded, as tokens are."""
        return None if self.prepare else self._measured_in(inputs).cpu().numpy()

    # What can be done with it.

    has_gradients: ClassVar[bool] = True

    @property
    def shows_its_habits(self) -> bool:
        """Whether it draws random numbers, or keeps values from a pass, only if a trial pass shows that."""
        return True

    @property
    def mixes_samples(self) -> bool:
        """Whether its answer to a sample depends on the rest of the batch."""
        return False

    @property
    def doubles_lone_samples(self) -> bool:
        """Whether its layers see a batch of one as that sample twice."""
        return False

    @property
    def takes_noise(self) -> bool:
        """Whether random floats are an input like any other, so that they can probe a faster copy."""
        return self.prepare is None

    def require_size(self, samples: int) -> None:
        """Refuse a batch that is too small to be answered."""

    def require_traceable(self) -> None:
        """Refuse a network that has no ONNX form."""

    def complete(self, traced: Any) -> None:
        """Add to its ONNX form, a `ModelProto`, what tracing could not see."""

    @property
    def notes(self) -> list[str]:
        return []

    def own_labels(self, classes: Sequence[str]) -> Sequence[Any]:
        """The labels that it was fitted on, where those are more than the classes' names."""
        return list(map(int, classes)) if all(re.fullmatch(r"-?\d+", name) for name in classes) else ()

    def as_module(self) -> nn.Sequential:
        """The four parts as one module, which shares the network's weights."""
        return nn.Sequential(OrderedDict((name, getattr(self, name)) for name in (*ENCODER_PARTS, "head")))

    def weights(self) -> dict[str, Tensor]:
        """Under the names by which its user would load them."""
        return self.as_module().state_dict()

    def own_model(self) -> Any:
        """What `load` would need as its `module`, if anything."""
        return None

    def recipe(self) -> dict[str, Any]:
        """The fields of `Recipe` that say how to make it again from the user's own model."""
        return {}


def moved(inputs: Tensor, device: torch.device) -> Tensor:
    on_cuda = device.type == "cuda"
    return (inputs.pin_memory() if inputs.is_cpu and on_cuda else inputs).to(device, non_blocking=on_cuda)
