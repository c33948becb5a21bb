"""The channels' covariances after a network's early blocks, brought back to the source's."""

from collections.abc import Iterable

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Layer, Memory, Model, Notice, Reference, Stateful, decayed
from ouda_plugins.memories.parts.looks import Looks, without_source
from ouda_plugins.memories.parts.pace import Pace, PaceOptions
from ouda_plugins.memories.parts.trial import Trial

# Of each picture. Neighbouring positions say much the same, so more would only cost time.
_MOST_POSITIONS = 256
# A map is solved again once this share of the weight, or this many pictures, are new.
_STALE, _MOST_UNSOLVED = 0.3, 32
# In standard errors of the trial: the correction ends below the first, and starts again above the second.
_DOUBT = (-2.0, 0.0)
# A batch that leaves the earlier pictures less of their weight has shown another drift.
_AFTER_A_JUMP = 0.5
# In pictures. While classes come in runs, the correction improves with each new one, so a verdict is brief.
_VERDICT_IN_RUNS = 80


class Covariances(Memory):
    """Whitens the channels by the stream's covariance, and colours them by the source's.

    It needs no batch norm and no gradient, so it serves transformers and ConvNeXts too. A network that
    copes with a drift by itself is only disturbed, so a trial ends a correction that blurs its answers.
    """

    class Options(PaceOptions, Memory.Options):
        blocks: tuple[str, ...] = ()
        """The modules to correct after, such as `stages.*`. By default some of those that are found."""
        depth: float = Field(default=0.67, ge=0, le=1)
        """The share of the blocks, from the input on, to choose from. Later ones spell the class."""
        most_blocks: PositiveInt = 4
        """So many are corrected, evenly spaced. More gain little, and cost time."""
        widest: PositiveInt = 1024
        """A block with more channels is passed over, as the work grows with their cube."""
        margin: NonNegativeFloat = 3.0
        """Multiplies the change that the answers' mix explains, since errors make answers look too even."""
        floor: PositiveFloat = 0.01
        """This share of the source's median variance is added in each direction, so that no silent one is
        amplified."""
        most_tried: NonNegativeInt = 256
        """A trial that is still open after this many pictures ends. With 0 there is none."""

    options: Options
    places = ("block",)
    leaves_weights = True
    needs_consolidation = False
    draws = False
    stream_options = ("weight", "horizons", "trust", "margin", "most_tried")

    @property
    def blocks(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.options.blocks

    def setup(self, model: Model) -> None:
        chosen = self._choose([each for each in model.layers if each.kind == "block"])
        self._blocks = {layer.index: _Block(layer.width, model.device) for layer in chosen}
        for place, block in enumerate(self._blocks.values()):
            setattr(self, f"block{place}", block)
        self.pace = Pace(model, self.options)
        self.unsolved = 0.0
        self.trial, self.is_on = Trial(_DOUBT), True
        self.sums = torch.zeros(2, model.classes, device=model.device)
        """Of the trial's probabilities, without the correction and with it."""

    def _choose(self, blocks: list[Layer]) -> list[Layer]:
        options = self.options
        if options.blocks:
            return blocks
        early = [
            each for each in blocks[: round(options.depth * len(blocks))] if each.width <= options.widest
        ]
        places = np.linspace(0, len(early) - 1, min(options.most_blocks, len(early)))
        return [early[round(each)] for each in places]

    def capacity(self, model: Model) -> int:
        return (
            sum(
                3 * each.width**2 + (16 + 2 * model.classes) * each.width + 8
                for each in self._blocks.values()
            )
            + 3 * model.classes
            + 16
        )

    def survey_layer(self, model: Model, layer: Layer, values: Tensor, labels: Tensor) -> None:
        if block := self._blocks.get(layer.index):
            block.survey(_thinned(values), labels)

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        for block in self._blocks.values():
            block.consolidate(self.options.floor, model.classes)
        self.pace.consolidate(source)
        self.trial.consolidate(source)

    def correct_layer(self, model: Model, layer: Layer, values: Tensor, track: bool) -> Tensor:
        if (block := self._blocks.get(layer.index)) is None or block.root is None:
            return values
        if track:
            self._follow(block, _thinned(values), is_first=layer.index == min(self._blocks))
        return block.corrected(values) if self.is_on else values

    def _follow(self, block: "_Block", values: Tensor, *, is_first: bool) -> None:
        scores, pace = block.looks.scores(_looks(values)), self.pace
        if is_first:
            kept = pace.admit(scores, block.looks.class_size)
            self._fade_trial(kept, len(values))
            self.unsolved = kept * self.unsolved + len(values)
            if self.unsolved >= min(_STALE * pace.weight, _MOST_UNSOLVED):
                self.unsolved = 0.0
        block.follow(values, scores.mean(0), len(values) / pace.weight)
        if not self.unsolved:
            # Without the classes' own looks, the goal cannot follow their mix, so all of a run is at stake.
            hidden = pace.hidden_by_errors if block.looks.by_class is None else 1.0
            block.solve(pace.excess, self.options.margin * hidden * block.looks.class_size * pace.uneven)

    def _fade_trial(self, kept: float, count: int) -> None:
        """A verdict costs passes, so on mixed classes it lasts longer than the statistics do."""
        short, long = self.options.horizons
        if kept >= _AFTER_A_JUMP * decayed(1.0, count, short):
            kept = decayed(1.0, count, long + self.pace.in_runs * (_VERDICT_IN_RUNS - long))
        self.trial.fade(kept)
        self.sums = kept * self.sums

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        is_first = not self.pace.answers
        self.pace.observe(answer.received)
        if any(each.root is None for each in self._blocks.values()):
            return without_source("covariances") if is_first else None
        if not (self._blocks and self.options.most_tried):
            return None
        if count := self.trial.due(len(target), self.options.most_tried):
            self._try(target, count)
        was_on, self.is_on = self.is_on, self.trial.evidence > _DOUBT[not self.is_on]
        if was_on and not self.is_on:
            return Notice(
                "restoring the channels' covariances blurs the answers, so they are left as they are"
            )
        return None

    def _try(self, target: Embedded, count: int) -> None:
        """By how far each answer is from the mean one, since sureness would favour a collapse into one
        class. If even the corrected answers come in runs, one class is no collapse, and sureness counts."""
        self.is_on = not self.is_on
        try:
            other = target.again(transform=lambda pictures: pictures[-count:]).logits
        finally:
            self.is_on = not self.is_on
        sides = [self.trial.softened(each) for each in (other, target.logits[-count:])]
        both = torch.stack(sides if self.is_on else sides[::-1])
        self.sums = self.sums + both.sum(1)
        means = self.sums / self.sums.sum(1, keepdim=True)
        usual = means[:, None].clamp_min(1e-30) ** (1 - self.pace.in_runs)
        without, corrected = torch.xlogy(both, both / usual).sum(2)
        self.trial.add(corrected - without)


class _Block(Stateful):
    unchanging = ("centre", "root")

    def __init__(self, width: int, device: torch.device) -> None:
        self.width = width
        self._sums: list[Tensor] = []
        self.looks = Looks(2 * width, device)
        self.centre: Tensor | None = None
        self.root: Tensor | None = None
        """The square root of the source's covariance."""
        self.floor = 0.0
        self.scores = torch.zeros_like(self.looks.centre)
        # None until the stream begins, so that a step has nothing to copy.
        self.mean: Tensor | None = None
        self.products: Tensor | None = None
        self.matrix: Tensor | None = None
        self.shift: Tensor | None = None

    def survey(self, values: Tensor, labels: Tensor) -> None:
        self.looks.survey(_looks(values), labels)
        # Measured from the first pictures' mean, so that a large offset does not swamp a small spread.
        self.centre = values.mean((0, 1)) if self.centre is None else self.centre
        found = [torch.ones(()), *(each.cpu() for each in _moments(values - self.centre))]
        earlier = self._sums or [torch.zeros(())] * len(found)
        self._sums = [total + len(values) * each.double() for total, each in zip(earlier, found, strict=True)]

    def consolidate(self, floor: float, classes: int) -> None:
        if not self._sums or self.centre is None:
            return
        (count, mean, products), self._sums = self._sums, []
        mean = mean / count
        variances, directions = torch.linalg.eigh(products / count - mean.outer(mean))
        # Where most directions are silent, the median is too.
        self.floor = float(max(floor * variances.median(), floor**2 * variances.mean(), 1e-12))
        root = (directions * (variances.clamp_min(0) + self.floor).sqrt()) @ directions.T
        self.centre, self.root = self.centre + mean.to(self.centre), root.to(self.centre).contiguous()
        self.looks.consolidate(classes)

    def follow(self, values: Tensor, scores: Tensor, share: float) -> None:
        assert self.centre is not None
        mean, products = _moments(values - self.centre)
        self.mean = mean if self.mean is None else self.mean.lerp(mean, share)
        self.products = products if self.products is None else self.products.lerp(products, share)
        self.scores = self.scores.lerp(scores, share)

    def solve(self, excess: Tensor, explained: float) -> None:
        """`explained` is the squared distance from the source that needs no drift."""
        if self.mean is None or self.products is None or self.root is None or self.centre is None:
            return
        usual, moves = self.looks.of_mix(excess)
        offset, spread = moves.chunk(2)
        scale = (1 + spread / self.looks.centre[self.width :]).nan_to_num(1)
        distance = float((usual - self.scores).square().mean()) + 1e-12
        gain = distance / (distance + explained)
        covariance = self.products - self.mean.outer(self.mean)
        if not covariance.isfinite().all():
            return
        variances, directions = (each.to(covariance) for each in torch.linalg.eigh(covariance.cpu().double()))
        whitening = (directions * (variances.clamp_min(0) + self.floor).rsqrt()) @ directions.T
        same = torch.eye(len(covariance), device=covariance.device)
        whole = scale[:, None] * self.root @ whitening
        self.matrix = same.lerp(whole, gain)
        self.shift = self.centre - self.matrix @ self.centre + gain * (offset - whole @ self.mean)

    def corrected(self, values: Tensor) -> Tensor:
        if self.matrix is None or self.shift is None:
            return values
        if values.stride(1) == 1:
            return torch.nn.functional.linear(values.movedim(1, -1), self.matrix, self.shift).movedim(-1, 1)
        return (self.matrix @ values.flatten(2) + self.shift[:, None]).unflatten(2, values.shape[2:])


def _thinned(values: Tensor) -> Tensor:
    """Pictures × positions × channels. An odd step keeps out of step with blocks and grids of pixels."""
    flat = values.flatten(2).mT
    return flat[:, :: (flat.shape[1] // _MOST_POSITIONS) | 1]


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    rows = values.flatten(0, 1)
    return rows.mean(0), rows.T @ rows / len(rows)


def _looks(values: Tensor) -> Tensor:
    mean = values.mean(1)
    return torch.cat([mean, (values - mean[:, None]).square().mean(1).sqrt()], 1)
