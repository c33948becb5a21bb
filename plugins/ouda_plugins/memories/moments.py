"""The stream's moments moved back to the source's, inside the network and at a table's columns."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Layer, Memory, Model, Notice, Reference, decayed
from ouda_plugins.crowding import unevenness
from ouda_plugins.memories.parts.baseline import Baseline, inverse, variance_of
from ouda_plugins.memories.parts.survey import Survey, raw_moments, sample_moments

# With no source, a layer's distance counts as far as the layer before bears it out, or else by this share.
# Whole layers of stored statistics can be stale, and a part of the source can move a single one.
_UNSUPPORTED = 1 / 8
# That share for the first layer, whose statistics are of the input itself and so do not go stale.
_OF_THE_FIRST = 1 / 2


class Moments(Memory):
    """Shifts and scales each channel, as far as neither chance nor the mix of classes explains its change."""

    class Options(Memory.Options):
        mixed: bool = False
        """The classes arrive mixed, in about the source's shares. Every layer is then corrected in full."""
        depth: float = Field(default=0.67, ge=0, le=1)
        """The share of the batch-norm layers, from the input on, to correct. Later ones spell the class."""
        horizon: PositiveInt = 100
        """The moments forget over this many changes of the answer, so that they span many runs of a class."""
        longest_run: PositiveInt = 50
        """This many samples count as at least one change, so that a stream of one class forgets too."""
        margin: NonNegativeFloat = 3.0
        """Multiplies the change that the answers' mix explains, since errors make answers look too even."""
        significance: NonNegativeFloat = 2.0
        """Multiplies the change that chance explains: about the upper end of its range."""
        trust: float = Field(default=0.6, ge=0, le=1)
        """How far the goal follows the answers' mix. The rest is the source's, so that a bias fades."""
        tolerance: tuple[NonNegativeFloat, NonNegativeFloat] = (0.1, 0.5)
        """The change of a layer that passes as normal, with and without a source: above what clean
        pictures show, which is more against the statistics that were stored in training."""
        clip: PositiveFloat = 5.0
        """A column's value is wild, like a sensor's fill value, if it is this many deviations off."""
        floor: PositiveFloat = 0.01
        """Added to variances, in units of the source's, so that a silent channel is not amplified."""
        gather: PositiveInt = 16
        """Pictures that come one by one are taken in this many at a time, which spares most of the work."""
        most_classes: PositiveInt = 100
        """With more classes than this, their own moments would outweigh the network, and are not kept."""

    options: Options
    draws = False
    leaves_weights = True
    needs_consolidation = False
    stream_options = tuple(set(Options.model_fields) - {"floor", "most_classes"})

    def setup(self, model: Model) -> None:
        self._surveys: dict[Layer, Survey] = {}
        self._gain, self._before = 0.0, 0.0
        self._layers = [each for each in model.layers if each.kind in self.places]
        self.baseline = Baseline(self._layers, model.device, self.options.floor)
        self.goal = self.baseline.moments.clone()
        self.means, self.squares = torch.zeros_like(self.goal), torch.zeros_like(self.goal)
        self.scale, self.shift = torch.ones_like(self.goal[0]), torch.zeros_like(self.goal[0])
        self.gains = torch.zeros(len(self._layers), device=model.device)
        self.votes = torch.zeros(model.classes, device=model.device)
        self.previous = torch.full((1,), -1, device=model.device)
        self.weight, self.squared_weights = 0.0, 0.0
        # Until the first answers are in, the stream may be a single class.
        self.uneven = 1.0
        self.correcting = self.holding_back = self.has_said_why = False
        self.gathered: Tensor | None = None
        """While pictures come one by one, the moments and the answer of each that waits."""
        self._model, self._lone = model, list[Tensor]()
        self._derive()

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore(state)
        self._lone = []
        self._derive()

    def _derive(self) -> None:
        self._chosen = self._choose(self._model)
        self._per_unit = inverse(self.baseline.unit)
        self._views: dict[int, tuple[Tensor, Tensor]] = {}
        self._is_corrected = [gain > 0 for gain in self.gains.tolist()]

    def capacity(self, model: Model) -> int:
        fixed = sum(each.numel() for key, each in self.state().items() if key != "gathered")
        return fixed + self.options.gather * (self.goal.numel() + 1)

    def survey_layer(self, model: Model, layer: Layer, values: Tensor, labels: Tensor) -> None:
        classes = model.classes if model.classes <= self.options.most_classes else 1
        if layer not in self._surveys:
            self._surveys[layer] = Survey(classes, layer.width)
        self._surveys[layer].add(values, labels % classes)

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        for layer, survey in self._surveys.items():
            self.baseline.take(layer, survey.result())
        self._surveys = {}
        self.goal = self.baseline.moments.clone()
        self._derive()

    def correct_layer(self, model: Model, layer: Layer, values: Tensor, track: bool) -> Tensor:
        if (place := self._chosen.get(layer.index)) is None:
            return values
        if track and self.gathered is not None and len(values) == 1:
            self._lone += raw_moments(values)
        elif track:
            self._track(layer, *sample_moments(values), is_first=place == 0)
        if not self._is_corrected[layer.index]:
            return values
        if (views := self._views.get(layer.index)) is None:
            channels, shape = self.baseline.channels(layer), (-1, *[1] * (values.ndim - 2))
            views = self._views[layer.index] = (
                self.shift[channels].view(shape),
                self.scale[channels].view(shape),
            )
        return torch.addcmul(views[0], values, views[1])

    def _choose(self, model: Model) -> dict[int, int]:
        """For the index of each layer to correct, its place among them."""
        layers = [layer for layer in self._layers if layer.name or self.baseline.samples]
        if not self.options.mixed:
            # A layer with one value for each channel says as much about the class as a last layer does.
            spatial = [layer for layer in layers if layer.spatial]
            columns = [layer for layer in layers if not layer.name]
            layers = columns + spatial[: round(self.options.depth * len(spatial))]
        return {layer.index: place for place, layer in enumerate(layers)}

    def _gather(self, model: Model, answers: Tensor) -> Tensor | None:
        """The answers to the samples that have just been taken in, or None while lone pictures wait."""
        layers = [model.layers[index] for index in self._chosen]
        lone, self._lone = self._lone, []
        widths = [each.width for each in layers for _ in range(2)] + [1]
        if self.gathered is None or len(answers) > 1 or len(lone) != 2 * len(layers):
            singly = len(answers) == 1 and layers[0].spatial and self.options.gather > 1
            self.gathered = self.goal.new_empty(0, sum(widths)) if singly else None
            return answers
        self.gathered = torch.cat([self.gathered, torch.cat([*lone, answers[:, None]], 1)])
        if len(self.gathered) < self.options.gather:
            return None
        *moments, answers = self.gathered.split(widths, 1)
        self.gathered = self.gathered[:0]
        for layer, mean, square in zip(layers, moments[::2], moments[1::2], strict=True):
            self._track(layer, mean, (square - mean.square()).clamp_min(0), is_first=layer is layers[0])
        return answers[:, 0].long()

    def _track(self, layer: Layer, mean: Tensor, variance: Tensor, *, is_first: bool) -> None:
        if is_first:
            self.weight += len(mean)
            self.squared_weights += len(mean)
            self._gain, self.holding_back = float(self.options.mixed), False
        baseline, channels = self.baseline, self.baseline.channels(layer)
        centre, unit, means = baseline.centre[channels], baseline.unit[channels], self.means[:, channels]
        per_unit = self._per_unit[channels]
        first = (mean - centre) * per_unit
        if not layer.spatial:
            first = self._tamed(first, means)
        second = first.square() + variance * per_unit * per_unit if layer.spatial else first.square()
        moments = torch.stack([first, second], 1)
        share = len(mean) / self.weight
        means.lerp_(moments.mean(0), share)
        spread = baseline.spread[:, channels]
        if layer.spatial and not baseline.samples:
            squares = self.squares[:, channels].lerp_(moments.square().mean(0), share)
            spread = (squares - means.square()).clamp_min(0)

        goal = self.goal[:, channels]
        # A drift that one layer has shown is there for the later ones too.
        if self._gain < 1:
            distance = evidence = float(baseline.distance(means - goal, spread))
            if not baseline.samples:
                before = _OF_THE_FIRST * distance if is_first else self._before
                evidence, self._before = min(distance, max(before, _UNSUPPORTED * distance)), distance
            self._gain = max(self._gain, self._own_gain(layer, evidence))
        self.gains[layer.index], self._is_corrected[layer.index] = self._gain, self._gain > 0
        if self._gain > 0:
            found = goal.lerp(means, self._gain)
            scale = self._scale(found, goal, None if layer.spatial else spread[1])
            self._views.pop(layer.index, None)  # Those of a pickled copy no longer follow.
            self.scale[channels] = scale
            self.shift[channels] = centre * (1 - scale) + unit * (goal[0] - scale * found[0])

    def _tamed(self, values: Tensor, means: Tensor) -> Tensor:
        """Hampel's filter: a wild value counts as its batch's median.

        One or two values cannot tell a wild one from a jump, so they are clipped. A jump is soon followed.
        """
        reach = self.options.clip * variance_of(means).clamp_min(1).sqrt()
        if len(values) <= 2:
            return values.clamp(means[0] - reach, means[0] + reach)
        middle = (len(values) - 1) // 2
        median = torch.from_numpy(np.partition(values.cpu().numpy(), middle, 0)[middle]).to(values)
        return torch.where((values - median).abs() > reach, median, values)

    @property
    def _chance(self) -> float:
        """The squared distance that sampling alone may cause, from Kish's effective size."""
        of_source = 1 / self.baseline.samples if self.baseline.samples else 0
        return self.options.significance * (self.squared_weights / self.weight**2 + of_source)

    def _own_gain(self, layer: Layer, distance: float) -> float:
        """The non-negative garrote: none of an explained change, and nearly all of a far larger one."""
        surveyed, unsurveyed = self.options.tolerance
        if not self.baseline.samples and self._chance > unsurveyed:
            return 0.0  # Too few samples to tell their own spread.
        normal = self._chance + layer.spatial * (surveyed if self.baseline.samples else unsurveyed)
        class_size = float(self.baseline.class_size[layer.index])
        # With no source, nothing says how far one class may lie, so a stream of one explains any change.
        uneven = self.uneven if self.baseline.samples else self.uneven / max(1 - self.uneven, 1e-9)
        explained = normal + self.options.margin * class_size * uneven
        if distance > explained:
            return 1 - (explained / distance) ** 2
        self.holding_back = self.holding_back or distance > normal + class_size
        return 0.0

    def _scale(self, found: Tensor, goal: Tensor, spread: Tensor | None) -> Tensor:
        wanted, variance = (variance_of(each) + self.options.floor for each in (goal, found))
        scale = (wanted / variance).sqrt()
        if spread is None:
            return scale
        # One value for each sample says little of a variance, least of all in a column of rare events.
        return scale ** (1 - self._chance * spread / (wanted - variance).square()).nan_to_num(0).clamp_min(0)

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        if not self._chosen:
            return None
        options, answers = self.options, self._gather(model, answer.received.argmax(1))
        if answers is None:
            return None
        self.votes = self.votes + answers.bincount(minlength=model.classes)
        mix = self.votes / self.votes.sum()
        self.uneven = float(unevenness(mix, model.shares, self.weight**2 / self.squared_weights).clamp(0, 1))
        if self.baseline.by_class is not None and not options.mixed:
            self.goal = torch.tensordot(model.shares.lerp(mix, options.trust), self.baseline.by_class, 1)

        changes = int((answers != torch.cat([self.previous, answers[:-1]])).sum())
        kept = decayed(1.0, max(changes, len(answers) / options.longest_run), options.horizon)
        self.votes, self.previous = kept * self.votes, answers[-1:].clone()
        self.weight, self.squared_weights = kept * self.weight, kept**2 * self.squared_weights
        return None if options.mixed else self._notice("layers" if self._layers[0].name else "columns")

    def _notice(self, where: str) -> Notice | None:
        # Between no gain and half of it nothing is said, so that a drift at the edge does not fill the log.
        gain, was_correcting = float(self.gains.max()), self.correcting
        self.correcting = gain > 0.5 or (was_correcting and gain > 0)
        if self.correcting and not was_correcting:
            return Notice(
                f"the input has drifted, so its mean and spread are corrected at the model's {where}"
            )
        if was_correcting and not self.correcting:
            return Notice("the mix of classes explains the input again, so it is no longer corrected")
        if gain == 0 and self.holding_back and self.uneven < 1 and not self.has_said_why:
            self.has_said_why = True
            return Notice(
                "the input differs from the source, but the mix of the answers may explain that, so "
                "nothing is corrected. If you know that the classes arrive mixed, use the method `mixed`"
            )
        return None
