"""A small convolutional network with batch norm, for digits and other small images."""

from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from ouda_core import Backbone, InputSpec, Network, Preprocessing
from ouda_plugins.backbones.augmentation import warp_glyphs
from ouda_plugins.backbones.bottleneck import BottleneckOptions, bottleneck_and_head
from ouda_plugins.backbones.pretrained import require_images


class Cnn(Backbone):
    """Blocks of convolution, batch norm, ReLU and pooling, trained from scratch."""

    class Options(BottleneckOptions):
        train: Literal["none", "head", "bottleneck", "last-stage", "all"] = "all"
        """The first part that trains on the source; all later parts train too."""
        iterations: PositiveInt = 1500
        """Descent steps on the source."""
        batch_size: int = Field(default=64, ge=2)
        """Source samples per descent step."""
        learning_rate: PositiveFloat = 0.05
        """The peak rate, which decays to zero along a cosine."""
        body_factor: PositiveFloat = 1.0
        """Multiplies the rate of the layers before the bottleneck."""
        weight_decay: NonNegativeFloat = 5e-4
        bottleneck: NonNegativeInt = 128
        """Width of the features."""
        size: int = Field(default=28, ge=8, le=512)
        """Images are resized to this height and width."""
        widths: tuple[PositiveInt, PositiveInt, PositiveInt] = (16, 32, 64)
        """Channels of the three blocks."""

    options: Options
    augments = True

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        require_images("cnn", inputs)
        channels: Literal[1, 3] = 1 if inputs.shape[0] == 1 else 3
        first, second, third = self.options.widths
        size = self.options.size
        body = nn.Sequential(*_block(channels, first), *_block(first, second))
        last_stage = nn.Sequential(*_block(second, third), nn.Flatten())
        for part in (body, last_stage):
            part.to(memory_format=torch.channels_last)
        bottleneck, head = bottleneck_and_head(third * (size // 8) ** 2, classes, self.options)
        return Network(
            body=body,
            last_stage=last_stage,
            bottleneck=bottleneck,
            head=head,
            preprocessing=Preprocessing(size=(size, size), channels=channels),
            augment=warp_glyphs,
        )


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    # Pooling before the ReLU gives the same values for a quarter of the work.
    return [
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.MaxPool2d(2),
        nn.ReLU(),
    ]
