"""Backbones build the network and say how its inputs are prepared."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from ouda_core.interfaces.component import Component, StrictModel
from ouda_core.interfaces.dataset import InputSpec

if TYPE_CHECKING:
    from ouda_core.networks.network import Network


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
    pixel_range: tuple[float, float] | None = None
    """The values of black and white in pictures of more than eight bits. By default the source's."""
    mean: tuple[float, ...] = (0.0,)
    """Subtracted after the scaling: one number, or one for each channel."""
    deviation: tuple[PositiveFloat, ...] = (1.0,)
    """What the result is divided by, in the same form."""

    @model_validator(mode="after")
    def _fits_the_channels(self) -> Self:
        if not {len(self.mean), len(self.deviation)} <= {1, self.channels}:
            raise ValueError("`mean` and `deviation` take one number, or one for each of the `channels`")
        if self.pixel_range and not self.pixel_range[0] < self.pixel_range[1]:
            raise ValueError("`pixel_range`: black must be less than white")
        return self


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
    has_gradients: bool = True
    """False if its networks come from `Network.closed`. Methods that descend are then refused."""
    as_is: bool = False
    """True if its networks take arrays, such as signals or volumes, as they are and not as pictures."""

    @abstractmethod
    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> "Network":
        """Draw new weights from torch's global generator.

        `load_weights` is false when a saved model will fill the network: read no file and no URL then.
        """

    def trained_for(self, inputs: InputSpec | None) -> tuple[InputSpec, Sequence[str]] | None:
        """For a classifier that is trained already, and so needs no source: its inputs and its classes.

        The classes come in the head's order, as "0", "1", … if they have no names. `inputs` are the
        source's, if there is one.
        """
        return None

    def calibrate(self, network: "Network", source: Iterable[Tensor]) -> None:
        """Set what is measured rather than trained, such as column scales, from prepared source batches."""

    def warm_start(self, network: "Network", source: Iterable[tuple[Tensor, Tensor]]) -> None:
        """After `calibrate`, fit what needs no descent, from prepared source batches and their labels."""
