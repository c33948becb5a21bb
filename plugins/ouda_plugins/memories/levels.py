"""A signal's channels brought back to the source's levels, before the network sees them."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Layer, Memory, Model, Reference, decayed
from ouda_plugins.crowding import unevenness
from ouda_plugins.memories.parts.baseline import Baseline, inverse, variance_of
from ouda_plugins.memories.parts.survey import Survey, sample_moments

# Added to variances, in units of the source's, so that a silent channel is not amplified.
_FLOOR = 0.01


class Levels(Memory):
    """Shifts and scales each channel by the part of its change that the mix of classes does not explain."""

    class Options(Memory.Options):
        horizon: PositiveInt = 500
        """The levels forget over this many samples, which should span a run of each class."""
        margin: NonNegativeFloat = 3.0
        """Multiplies the change that the answers' mix explains, since errors make answers look too even."""
        strength: float = Field(default=0.8, gt=0, le=1)
        """The most of a change that is taken back: the last part wins little, and costs most if wrong."""

    options: Options
    draws = False
    leaves_weights = True
    places = ("signal",)
    stream_options = tuple(Options.model_fields)

    def setup(self, model: Model) -> None:
        self._layers = [replace(each, index=0) for each in model.layers if each.kind == "signal"]
        self._survey: Survey | None = None
        self.baseline = Baseline(self._layers, model.device, _FLOOR)
        self.means = torch.zeros_like(self.baseline.moments)
        self.scale, self.shift = torch.ones_like(self.means[0]), torch.zeros_like(self.means[0])
        self.votes = torch.zeros(model.classes, device=model.device)
        self.samples = 0.0

    def survey_layer(self, model: Model, layer: Layer, values: Tensor, labels: Tensor) -> None:
        self._survey = self._survey or Survey(model.classes, layer.width)
        self._survey.add(values, labels)

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        if self._survey:
            self.baseline.take(self._layers[0], self._survey.result())
        self._survey = None

    def correct_layer(self, model: Model, layer: Layer, values: Tensor, track: bool) -> Tensor:
        if track:
            self._follow(model, *sample_moments(values))
        return torch.addcmul(self.shift[:, None], values, self.scale[:, None]) if self.samples else values

    def _follow(self, model: Model, mean: Tensor, variance: Tensor) -> None:
        source, per_unit = self.baseline, inverse(self.baseline.unit)
        first = (mean - source.centre) * per_unit
        moments = torch.stack([first, first.square() + variance * per_unit.square()]).mean(1)
        self.samples = decayed(self.samples, len(mean), self.options.horizon) + len(mean)
        self.means = self.means.lerp(moments, len(mean) / self.samples)

        # Until the first answers are in, the stream may be a single class.
        mix = self.votes / self.votes.sum()
        uneven = unevenness(mix, model.shares, torch.inf).nan_to_num(1).clamp(0, 1)
        explained = 1 / self.samples + self.options.margin * source.class_size[0] * uneven
        distance = source.distance(self.means - source.moments, source.spread)
        found = source.moments.lerp(self.means, self.options.strength * distance / (distance + explained))
        self.scale = ((variance_of(source.moments) + _FLOOR) / (variance_of(found) + _FLOOR)).sqrt()
        self.shift = source.centre * (1 - self.scale) - source.unit * self.scale * found[0]

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        votes = answer.received.argmax(1).bincount(minlength=model.classes)
        self.votes = decayed(self.votes, len(target), self.options.horizon) + votes
