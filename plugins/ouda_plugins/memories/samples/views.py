"""CoTTA's augmentation-averaged prediction (https://arxiv.org/abs/2203.13591), on views that blur nothing."""

from functools import partial

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from ouda_core import Answer, Embedded, Memory, Model

# Whole pixels: interpolation would smooth a picture, and the statistics that were learnt would not fit it.
_SHIFTS = ((0, 0), (1, 1), (-1, -1), (1, -1), (-1, 1))


class Views(Memory):
    """Averages the logits over a mirrored copy of each picture, and over shifted ones."""

    class Options(Memory.Options):
        mirror: bool = True
        """Also answer each view flipped left to right. Turn it off for characters."""
        shifts: int = Field(default=0, ge=0, le=len(_SHIFTS) - 1)
        """How many copies are moved diagonally by one pixel."""

    options: Options
    always = True
    leaves_weights = True
    transforms_pictures = True

    def setup(self, model: Model) -> None:
        self.started = False

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        self.started = True

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        # Before the first step, the answers must be the source model's own.
        return answer.logits + target.once(self._change) if self.started else answer.logits

    def _change(self, target: Embedded) -> Tensor:
        flips = (False, True) if self.options.mirror else (False,)
        ways = [(shift, flip) for shift in _SHIFTS[: self.options.shifts + 1] for flip in flips]
        others = [target.again(transform=partial(_view, *way)).logits for way in ways[1:]]
        return torch.stack([target.logits, *others]).mean(0) - target.logits


def _view(shift: tuple[int, int], flip: bool, pictures: Tensor) -> Tensor:
    down, right = shift
    moved = pad(pictures, (right, -right, down, -down), mode="replicate") if any(shift) else pictures
    return moved.flip(3) if flip else moved
