"""What the channels of the trunk's layers should look like, side by side and in standard units."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from ouda_core import Layer, Stateful
from ouda_plugins.crowding import unevenness
from ouda_plugins.memories.parts.survey import Surveyed


class Baseline(Stateful):
    """Starts from what batch norm has stored, which a survey of the source then replaces.

    A value x counts as (x − centre) / unit. `moments` and `spread` hold a sample's first and second moment.
    """

    unchanging = ("centre", "unit", "moments", "spread", "by_class", "class_size")

    def __init__(self, layers: Sequence[Layer], device: torch.device, floor: float) -> None:
        self._floor = floor
        self._ends = list(accumulate((layer.width for layer in layers), initial=0))
        self.centre, self.unit = (torch.zeros(self._ends[-1], device=device) for _ in range(2))
        self.moments = self.centre.repeat(2, 1)
        # Those of a normal variable.
        self.spread = torch.stack([self.centre + 1, self.centre + 2])
        self.by_class: Tensor | None = None
        self.class_size = torch.ones(len(layers), device=device)
        """For each layer, the most squared distance that a mix of classes causes for each unit of its
        unevenness. If that is not known, as much as an ordinary sample has."""
        self.samples = 0.0
        for layer in layers:
            if layer.mean is not None and layer.variance is not None:
                self._standardise(layer, layer.mean, layer.variance)

    def channels(self, layer: Layer) -> slice:
        return slice(self._ends[layer.index], self._ends[layer.index + 1])

    def take(self, layer: Layer, surveyed: Surveyed) -> None:
        channels, counts = self.channels(layer), surveyed.counts
        unit = self._standardise(layer, surveyed.mean, surveyed.variance)
        units = torch.stack([inverse(unit), inverse(unit).square()])
        by_class, spread = surveyed.by_class * units, surveyed.spread * units.square()
        self.samples = float(counts.sum())
        self.spread[:, channels] = spread
        if len(counts) == 1:
            return
        if self.by_class is None:
            self.by_class = self.moments.new_zeros(len(counts), *self.moments.shape)
        self.by_class[:, :, channels] = by_class
        sizes = self.distance(by_class - self.moments[:, channels].cpu(), spread)
        # A rare class lies far out, but a stream of it is very uneven too: that must not count twice.
        alone = unevenness(torch.eye(len(counts)), counts / counts.sum(), torch.inf)
        self.class_size[layer.index] = (sizes / alone).nan_to_num(0, 0).max()

    def distance(self, offset: Tensor, spread: Tensor) -> Tensor:
        """The squared Mahalanobis distance for a diagonal covariance, for each moment of each channel.

        That is the mean of the terms. With no source it is their median, as some stored statistics are stale.
        """
        terms = (offset.square() / (spread + self._floor**2)).flatten(-2)
        return terms.mean(-1) if self.samples else terms.sort().values[terms.shape[-1] // 2]

    def _standardise(self, layer: Layer, mean: Tensor, variance: Tensor) -> Tensor:
        # A layer's channels share their unit, so a dead one is small beside the others. Columns do not.
        unit = (variance + self._floor * variance.mean() if layer.name else variance).sqrt()
        channels = self.channels(layer)
        self.centre[channels], self.unit[channels] = mean, unit
        self.moments[1, channels] = variance * inverse(unit).square()
        return unit


def variance_of(moments: Tensor) -> Tensor:
    return (moments[1] - moments[0].square()).clamp_min(0)


def inverse(unit: Tensor) -> Tensor:
    """0 for a column that was constant on the source, which is then left alone."""
    return torch.where(unit > 0, 1 / unit, 0)
