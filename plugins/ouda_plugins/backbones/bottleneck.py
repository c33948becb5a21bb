"""The new layers that the built-in backbones put on top of their pooled features."""

from typing import Literal

from pydantic import NonNegativeInt
from torch import Tensor, nn

from ouda_core import Backbone


class BottleneckOptions(Backbone.Options):
    bottleneck: NonNegativeInt = 256
    """Width of the features. With 0, or with `train: head`, the head reads the network's own."""
    embedding: Literal["relu", "softmax", "linear"] = "relu"
    """What ends the bottleneck: batch norm and ReLU, batch norm and a softmax, or nothing."""


class ScaledSoftmax(nn.Module):
    """Scaled so that the head's inputs average 1 and it trains at the usual rate."""

    def forward(self, features: Tensor) -> Tensor:
        return features.softmax(1) * features.shape[1]


def bottleneck_and_head(width: int, classes: int, options: BottleneckOptions) -> tuple[nn.Module, nn.Module]:
    if options.bottleneck == 0 or options.train == "head":
        return nn.Identity(), nn.Linear(width, classes)
    layers: list[nn.Module] = [nn.Linear(width, options.bottleneck)]
    if options.embedding != "linear":
        layers += [
            nn.BatchNorm1d(options.bottleneck),
            nn.ReLU() if options.embedding == "relu" else ScaledSoftmax(),
        ]
    return nn.Sequential(*layers), nn.Linear(options.bottleneck, classes)
