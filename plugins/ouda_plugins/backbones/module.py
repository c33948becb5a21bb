"""A user's own trained network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from ouda_core import Backbone, InputSpec, Network, Preprocessing, UserError
from ouda_plugins.backbones.weights import load_weight_file


class Module(Backbone):
    """The classifier that a function of yours builds, with its own head."""

    class Options(Backbone.Options):
        train: Literal["none", "head", "all"] = "none"
        """What trains further on the source. By default the network stays as it is."""
        factory: str = Field(pattern=r"^[\w.]+:[\w.]+$")
        """`package.module:function`, which takes no argument and returns the `nn.Module`."""
        weights: Path | None = None
        """A state dict (safetensors or `torch.save`), unless the factory returns a trained module."""
        weights_key: str = ""
        """Where in a checkpoint the weights are, if it holds several sets, such as `ema`."""
        head: str | None = None
        """The layer that gives the logits; by default the last linear one."""
        classes: tuple[str, ...] | dict[int, str] | None = None
        """The class names in the head's order; by default the source's, or 0, 1, 2, …
        A mapping from positions in the head to names limits the answers to those classes."""
        preprocessing: Preprocessing | None = None
        """How a picture becomes the module's input. Required for images."""
        shape: tuple[PositiveInt, ...] | None = None
        """The shape of one input. Without `preprocessing`, arrays then reach the module as they are."""

    options: Options
    imports_code = True

    @property
    def as_is(self) -> bool:  # type: ignore[override]
        return self.options.preprocessing is None and len(self.options.shape or ()) > 1

    def trained_for(self, inputs: InputSpec | None) -> tuple[InputSpec, Sequence[str]]:
        options = self.options
        if inputs and inputs.kind == "vectors" and options.preprocessing:
            raise UserError("backbone.preprocessing: it is for images, but the source holds vectors")
        if inputs and inputs.kind == "images" and not (options.preprocessing or self.as_is):
            raise UserError(_NEEDS_PREPROCESSING)
        network = self._around(inputs.shape if inputs else options.shape)
        if network.inputs.kind == "images" and not (options.preprocessing or options.shape):
            raise UserError(_NEEDS_PREPROCESSING)
        if isinstance(options.classes, dict):
            return network.inputs, list(options.classes.values())
        if options.classes and len(options.classes) != network.classes:
            raise UserError(
                f"backbone.classes: it has {len(options.classes)} names for {network.classes} classes"
            )
        return network.inputs, options.classes or [str(number) for number in range(network.classes)]

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        options = self.options
        network = self._around(inputs.shape)
        if load_weights and options.weights:
            with network.whole() as module:
                load_weight_file(module, options.weights, key=options.weights_key)
                # What follows the head may depend on the weights, as a temperature does.
                return self._around(inputs.shape, module)
        return network

    def _around(self, shape: Sequence[int] | None, module: Any = None) -> Any:
        options = self.options
        kept = list(options.classes) if isinstance(options.classes, dict) else None
        return Network.around(
            options.factory if module is None else module,
            head=options.head,
            shape=shape,
            preprocessing=options.preprocessing,
            kept=kept,
        )


_NEEDS_PREPROCESSING = (
    "backbone.preprocessing: say how the module's images were prepared in training, such as "
    "{size: [224, 224], resize: 256, mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225]}. "
    "For signals or volumes, give `backbone.shape` instead"
)
