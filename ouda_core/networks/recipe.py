"""What a model file keeps of the kind of its model."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor

from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.networks.estimator.files import named_estimator
from ouda_core.networks.estimator.network import EstimatorNetwork
from ouda_core.networks.estimator.reading import Reading
from ouda_core.networks.function.network import FunctionNetwork, OfRows, Signature, callable_of, is_function
from ouda_core.networks.network import Network, Reach
from ouda_core.networks.own.fields import Fields
from ouda_core.networks.own.network import NO_PREPROCESSING, OwnNetwork
from ouda_core.support.errors import UserError
from ouda_core.support.isolation import plain_mode


class Recipe(BaseModel):
    """How to make the network again from the user's own module, estimator or function."""

    inputs: InputSpec
    preprocessing: Preprocessing | None
    head: str | None = None
    kept: list[int] | None = None
    fields: Fields | None = None
    measured: list[int] | None = None
    estimator: Reading | None = None
    function: Signature | None = None
    reach: Reach = "all"

    def around(self, model: Any, file: object) -> Network:
        if self.function:
            return FunctionNetwork.of(None if self.holds_model else model, self.function, self.preprocessing)
        if self.estimator:
            model = named_estimator(model, allow_code=True) if isinstance(model, str) else model
            model = OfRows(callable_of(model)) if is_function(model) else model
            return EstimatorNetwork.of(model, self.inputs, self.estimator)
        if self.head is None:
            raise UserError(f"{file} was not made from a module of your own: leave `module` out")
        with plain_mode(torch.device("cpu")):
            shape = self.fields or self.inputs.shape
            network = Network.around(
                model, head=self.head, shape=shape, preprocessing=self.preprocessing, kept=self.kept
            )
        network.inputs = self.inputs
        return network

    def loaded(self, network: Network, weights: Mapping[str, Tensor], file: object) -> Network:
        """With the file's weights. How a module is taken apart may depend on them, as on a temperature."""
        if (
            isinstance(network, OwnNetwork)
            and self.head
            and network.as_module().state_dict().keys() != weights.keys()
        ):
            network = self.around(network.module_holding(weights, self.head), file)
        # A function that was wrapped may come back as an ONNX file, of which this file has no weights.
        network.as_module().load_state_dict(weights, strict=not self.function or self.holds_model)
        return network

    @property
    def has_gradients(self) -> bool:
        return self.estimator is None and self.function is None

    @property
    def holds_model(self) -> bool:
        """Whether the file needs neither a backbone nor the user's own model."""
        return self.function is not None and self.function.is_file

    @property
    def lack_of_code(self) -> str:
        """What to say of a file that names no factory, and comes without its model."""
        if self.function:
            return "holds what adapts around a function: in Python, use `Adapter.load(path, module=function)`"
        if self.estimator:
            return (
                "holds what adapts around an estimator, but not the estimator: "
                "add `estimator=FILE.skops` or `estimator=package.module:function`; "
                "in Python, use `Adapter.load(path, module=estimator)`"
            )
        return (
            "holds a wrapped module's weights, but not its code: use `Adapter.load(path, "
            "module=...)` or, for the command line, give `Adapter.wrap` a `factory`"
        )

    @property
    def as_is(self) -> bool:
        """Whether the model takes arrays as they are, and no raw pictures."""
        is_own = self.head is not None or self.function is not None
        return is_own and self.inputs.kind == "images" and self.preprocessing is None

    @property
    def told(self) -> dict[str, Any]:
        """The options that the model needs of a dataset."""
        return self.estimator.told if self.estimator else {"as_is": self.as_is}

    def accepted(self, samples: Samples, file: object) -> Samples:
        """Refuse a data set that was read in another way than the model takes it."""
        if self.estimator and self.inputs.shape[0]:
            return self.estimator.completed(samples, self.inputs.columns)
        if self.estimator or self.inputs.kind in ("tokens", "fields"):
            raise UserError(f"{file} reads no files: in Python, give it data in memory")
        if samples.as_is != (wanted := self.as_is):
            raise UserError(NO_PREPROCESSING if wanted else f"{file} prepares its inputs: leave `as_is` out")
        return samples
