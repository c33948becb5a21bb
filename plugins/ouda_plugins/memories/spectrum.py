"""The pictures' own spectrum brought back to the source's, which needs nothing of the model."""

from collections.abc import Iterable

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Layer, Memory, Model, Notice, Reference
from ouda_plugins.memories.parts.bands import BANDS, bands_of, powers, restored, transformed
from ouda_plugins.memories.parts.looks import Looks, without_source
from ouda_plugins.memories.parts.pace import Pace, PaceOptions, within
from ouda_plugins.memories.parts.trial import SETTLED, Trial

# Of the mean power: below it, a band holds only rounding, as the colours of a grey picture do.
_SILENT = 1e-7
# In standard errors of the trial: the correction is off below the first, and in full above the second.
_DOUBT = (0.0, 1.5)


class Spectrum(Memory):
    """Damps the frequencies that noise has raised, and lifts those that blur, fog or low contrast took.

    Compression, snow and a new style are better left alone. So some pictures are answered with and without
    the correction, and it goes only as far as it makes the model surer.
    """

    class Options(PaceOptions, Memory.Options):
        strength: float | None = Field(default=None, ge=0, le=1)
        """How much of the correction to apply. By default the trial decides, which costs further passes."""
        most_gain: float = Field(default=4.0, ge=1)
        """No band is amplified by more: what is left of it then is mostly rounding."""
        most_tried: PositiveInt = 256
        """A trial that is still open after this many pictures ends, as there is then little at stake."""

    options: Options
    places = ("picture",)
    leaves_weights = True
    transforms_pictures = True
    needs_consolidation = False
    draws = False
    unchanging = ("source", "range")
    stream_options = tuple(Options.model_fields)

    def setup(self, model: Model) -> None:
        self._surveyed: list[tuple[Tensor, Tensor, Tensor]] = []
        self.source: Tensor | None = None
        """Colours × bands."""
        self.range: Tensor | None = None
        """Each channel's least and greatest value on the source."""
        colours = next((each.width for each in model.layers if each.kind == "picture"), 0)
        self.looks, self.pace = Looks(colours * (BANDS + 1), model.device), Pace(model, self.options)
        self.stream: Tensor | None = None
        self.trial = Trial(_DOUBT)
        self.has_declined = False

    def capacity(self, model: Model) -> int:
        return (8 + model.classes) * len(self.looks.centre) + model.classes + 16

    def survey_layer(self, model: Model, layer: Layer, values: Tensor, labels: Tensor) -> None:
        found = powers(transformed(values))
        self.looks.survey(_looks(found), labels)
        self._surveyed.append((found, values.amin((2, 3)), values.amax((2, 3))))

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        if not self._surveyed:
            return
        found, least, greatest = map(torch.cat, zip(*self._surveyed, strict=True))
        self.source, self.range = found.mean(0), torch.stack([least.amin(0), greatest.amax(0)])
        self._surveyed = []
        self.looks.consolidate(model.classes)
        self.pace.consolidate(source)
        self.trial.consolidate(source)

    def correct_layer(self, model: Model, layer: Layer, values: Tensor, track: bool) -> Tensor:
        if self.source is None or not (track or (self.stream is not None and self._strength)):
            return values
        cosines = transformed(values)
        if track:
            self._follow(powers(cosines))
        return self._restored(cosines, self._strength) if self._strength else values

    def _follow(self, found: Tensor) -> None:
        self.trial.fade(self.pace.admit(self.looks.scores(_looks(found)), self.looks.class_size))
        mean = found.mean(0)
        self.stream = mean if self.stream is None else self.stream.lerp(mean, len(found) / self.pace.weight)

    def _restored(self, cosines: Tensor, strength: float) -> Tensor:
        if self.source is None or self.stream is None or self.range is None:
            return restored(cosines)
        silent = _SILENT * self.source[:, :BANDS].mean() + torch.finfo().tiny
        usual = self.looks.of_mix(self.pace.excess)[1].view_as(self.source)
        ratios = (self.source[:, :BANDS] * usual[:, :BANDS].exp() + silent) / (
            self.stream[:, :BANDS] + silent
        )
        # Wiener's gain where noise was added; where power was lost, as much as brings it back.
        gains = torch.where(ratios < 1, ratios, ratios.sqrt().clamp(max=self.options.most_gain))
        # Detail that only the colours have lost went in compression, and lifting it would show the blocks.
        gains = gains.minimum(gains[:1].clamp_min(1)) ** strength
        height, width = cosines.shape[2:]
        bands = bands_of(int(height), int(width), cosines.device)
        shift = strength * (self.source + usual - self.stream)[:, BANDS, None, None] * (height * width) ** 0.5
        gains = torch.cat([gains, torch.ones_like(gains[:, :1])], 1)[:, bands]
        pictures = restored(torch.addcmul(shift * (bands == BANDS), cosines, gains))
        return pictures.clamp(*self.range[:, :, None, None])

    @property
    def _strength(self) -> float:
        if self.options.strength is not None:
            return self.options.strength
        return within(self.trial.evidence, _DOUBT)

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        is_first = not self.pace.answers
        self.pace.observe(answer.received)
        if self.stream is None:
            return without_source("spectrum") if is_first and self.source is None else None
        if self.options.strength is None:
            self._try(target)
        had_declined = self.has_declined
        self.has_declined = self.trial.evidence < (_DOUBT[1] if had_declined else _DOUBT[0] - SETTLED)
        if self.has_declined and not had_declined:
            return Notice(
                "restoring the pictures' spectrum makes the model less sure, so they are left as they are"
            )
        return None

    def _try(self, target: Embedded) -> None:
        if not (count := self.trial.due(len(target), self.options.most_tried)):
            return

        def entropies(strength: float) -> Tensor:
            def transform(pictures: Tensor) -> Tensor:
                some = pictures[-count:]
                return self._restored(transformed(some), strength) if strength else some

            logits = target.again(transform=transform, corrected=False).logits
            return torch.special.entr(self.trial.softened(logits)).sum(1)

        self.trial.add(entropies(0) - entropies(1))


def _looks(found: Tensor) -> Tensor:
    bands = found[:, :, :BANDS]
    logs = (bands + _SILENT * bands.mean((1, 2), keepdim=True) + torch.finfo().tiny).log()
    return torch.cat([logs, found[:, :, BANDS:]], 2).flatten(1)
