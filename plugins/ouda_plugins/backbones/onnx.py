"""A trained classifier of pictures in an ONNX file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from ouda_core import Backbone, InputSpec, Network, Preprocessing, UserError


class Onnx(Backbone):
    """Runs an ONNX file as it is, and corrects the pictures before it. The saved model holds the file."""

    class Options(Backbone.Options):
        train: Literal["none"] = "none"
        path: Path
        head: str | None = None
        """The output that has the classes' logits or probabilities, if there are several."""
        classes: tuple[str, ...] | dict[int, str] | None = None
        """As for `module`; by default those that ouda noted in the file, or the source's."""
        preprocessing: Preprocessing | None = None
        """How a picture becomes the input. Not needed if that is bytes, or if ouda wrote the file."""

    options: Options
    has_gradients = False

    @cached_property
    def _network(self) -> Any:
        options = self.options
        if options.path.suffix.lower() != ".onnx":
            raise UserError(f"backbone.path: the name of an ONNX file ends in .onnx, but is {options.path}")
        kept = list(options.classes) if isinstance(options.classes, dict) else None
        return Network.closed(options.path, head=options.head, preprocessing=options.preprocessing, kept=kept)

    @property
    def as_is(self) -> bool:  # type: ignore[override]
        return self._network.preprocessing is None

    def trained_for(self, inputs: InputSpec | None) -> tuple[InputSpec, Sequence[str]]:
        network, classes = self._network, self.options.classes
        if inputs and inputs.kind != "images":
            raise UserError("backbone: the ONNX model takes pictures, but the source holds vectors")
        names = list(classes.values()) if isinstance(classes, dict) else classes or network.names
        if names and len(names) != network.classes:
            raise UserError(f"backbone.classes: it has {len(names)} names for {network.classes} classes")
        return network.inputs, names or [str(number) for number in range(network.classes)]

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        return self._network
