"""Backbones build the network and say how its inputs are prepared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from ouda_core.interfaces.component import Component, StrictModel
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.support.own import module as own_module
from ouda_core.support.own.fields import Fields
from ouda_core.support.own.head import bare
from ouda_core.support.own.tokens import Tokens


class Preprocessing(StrictModel):
    """How a picture becomes the network's input: resize, crop the centre, scale to 0–1, normalise.

    Examples:
        >>> from ouda_core import Preprocessing
        >>> mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
        >>> imagenet = Preprocessing(size=(224, 224), resize=256, mean=mean, deviation=deviation)
    """

    size: tuple[PositiveInt, PositiveInt]
    """Height and width of the input."""
    resize: PositiveInt | None = None
    """The short side before the crop. None stretches the whole picture to `size`."""
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    """How the picture is resized."""
    channels: Literal[1, 3] = 3
    """Grey or RGB. Other pictures are converted."""
    mean: tuple[float, ...] = (0.0,)
    """Subtracted after the scaling: one number, or one for each channel."""
    deviation: tuple[PositiveFloat, ...] = (1.0,)
    """What the result is divided by, in the same form."""

    @model_validator(mode="after")
    def _fits_the_channels(self) -> Self:
        if not {len(self.mean), len(self.deviation)} <= {1, self.channels}:
            raise ValueError("`mean` and `deviation` take one number, or one for each of the `channels`")
        return self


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
    """Turns a batch that an `Adapter` is given into the float tensor that `body` takes, or raises
    `UserError`. None leaves that to ouda, which takes vectors and pictures."""
    example: Any = None
    """A small batch for trial passes, as `prepare` takes it. None stands for zeros in the inputs' shape."""

    @classmethod
    def around(
        cls,
        module: nn.Module | str,
        *,
        head: str | None = None,
        shape: Sequence[int] | Fields | None = None,
        preprocessing: Preprocessing | None = None,
        kept: Sequence[int] | None = None,
    ) -> "OwnNetwork":
        """A copy of a classifier, or of what the factory `package.module:function` returns, cut at its head.

        `head` defaults to the last linear layer. `shape` is that of one input; `preprocessing` settles it,
        and without either the first layer suggests it. `kept` limits the answers to these positions in
        the head. Raises `UserError` unless the parts give the module's own answer.
        """
        fields, shape = (shape, None) if isinstance(shape, Fields) else (None, shape)
        if preprocessing:
            shape = (preprocessing.channels, *preprocessing.size)
        with torch.random.fork_rng([]), torch.no_grad():
            copy = own_module.private_copy(module)
            packing = fields or Tokens.of(copy)
            probe = own_module.make_probe(copy, shape, packing)
            body, last, classes = own_module.take_apart(copy, head, probe, packing, kept)
        if packing:
            inputs = InputSpec(kind="fields" if fields else "tokens", shape=())
        else:
            inputs = InputSpec(kind="vectors" if probe.ndim == 2 else "images", shape=probe.shape[1:])
        return OwnNetwork(
            body=body,
            head=last,
            preprocessing=preprocessing,
            prepare=packing.pack if packing else None,
            example=packing.example() if packing else None,
            inputs=inputs,
            classes=classes,
        )


@dataclass(kw_only=True)
class OwnNetwork(Network):
    """A user's own classifier. A batch of floats reaches it as it is, with no preprocessing."""

    body: own_module.UpToHead
    inputs: InputSpec
    classes: int

    def whole(self) -> AbstractContextManager[nn.Module]:
        """The module with its head back in place, to read or load its weights by their own names."""
        return self.body.holding(bare(self.head))


class Backbone(Component, ABC):
    """Builds the network. Its options also say how the source model is trained.

    Examples:
        >>> from torch import nn
        >>> from ouda_core import Backbone, Network
        >>> class Narrow(Backbone):
        ...     def build(self, inputs, classes, *, load_weights):
        ...         return Network(bottleneck=nn.Linear(inputs.shape[0], 8), head=nn.Linear(8, classes))
    """

    class Options(Component.Options):
        train: Literal["none", "head", "bottleneck", "last-stage", "all"] = "bottleneck"
        """The first part that trains on the source; all later parts train too."""
        iterations: PositiveInt = 1000
        """Descent steps on the source."""
        batch_size: int = Field(default=36, ge=2)
        """Source samples per descent step."""
        optimizer: Literal["sgd", "adam"] = "sgd"
        learning_rate: PositiveFloat = 0.01
        """The peak rate, which decays to zero along a cosine."""
        body_factor: PositiveFloat = 0.1
        """Multiplies the rate of the layers before the bottleneck."""
        weight_decay: NonNegativeFloat = 1e-3
        label_smoothing: float = Field(default=0.1, ge=0, lt=1)
        augment: bool = True
        """Train on random views of the images. Applies to `train: all`, where nothing is cached."""

    options: Options

    augments: bool = False
    """True if its networks have `augment`, so that `auto` may choose a method that needs views."""
    imports_code: bool = False
    """True if the options name code to import. A saved model then loads only when the caller allows it."""
    as_is: bool = False
    """True if its networks take arrays, such as signals or volumes, as they are and not as pictures."""

    @abstractmethod
    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        """Draw new weights from torch's global generator.

        `load_weights` is false when a saved model will fill the network: read no file and no URL then.
        """

    def trained_for(self, inputs: InputSpec | None) -> tuple[InputSpec, Sequence[str]] | None:
        """For a classifier that is trained already, and so needs no source: its inputs and its classes.

        The classes come in the head's order, as "0", "1", … if they have no names. `inputs` are the
        source's, if there is one.
        """
        return None

    def calibrate(self, network: Network, source: Iterable[Tensor]) -> None:
        """Set what is measured rather than trained, such as column scales, from prepared source batches."""

    def warm_start(self, network: Network, source: Iterable[tuple[Tensor, Tensor]]) -> None:
        """After `calibrate`, fit what needs no descent, from prepared source batches and their labels."""
