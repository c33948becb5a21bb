"""How the output of a user's module follows from its head's logits."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from ouda_core.networks.own.outputs import tensors_in
from ouda_core.support.errors import UserError

# Its probability is exactly 0, and losses stay finite.
_RULED_OUT = -1e4


class TwoLogits(nn.Module):
    """Turns a head with one logit into two, whose softmax is the sigmoid of that logit."""

    def __init__(self, single: nn.Module) -> None:
        super().__init__()
        self.single = single

    def forward(self, features: Tensor) -> Tensor:
        half = self.single(features) / 2
        return torch.cat([-half, half], 1)


class SomeLogits(nn.Module):
    """Keeps some of a head's logits. With `masks`, the others stay in their places, ruled out."""

    positions: Tensor

    def __init__(self, every: nn.Module, positions: Sequence[int], *, masks: bool = False) -> None:
        super().__init__()
        self.every, self.masks = every, masks
        self.register_buffer("positions", torch.tensor(positions))

    def forward(self, features: Tensor) -> Tensor:
        logits = self.every(features)
        kept = logits[:, self.positions]
        return torch.full_like(logits, _RULED_OUT).index_copy(1, self.positions, kept) if self.masks else kept


class Scaled(nn.Module):
    """Logits that the module divides by a temperature, and shifts."""

    factor: Tensor
    shift: Tensor

    def __init__(self, plain: nn.Module, factor: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.plain = plain
        self.register_buffer("factor", factor)
        self.register_buffer("shift", shift)

    def forward(self, features: Tensor) -> Tensor:
        return self.plain(features) * self.factor + self.shift


OWN_LAYER = re.compile(r"^head\.(?!.*\b(?:positions|factor|shift)$)(?:(?:single|every|plain)\.)*")
"""What a network's names for the weights of the user's own head begin with."""


def bare(head: nn.Module) -> nn.Module:
    """The user's own layer."""
    return bare(next(head.children())) if isinstance(head, TwoLogits | SomeLogits | Scaled) else head


def kept_positions(head: nn.Module) -> list[int] | None:
    """Where the answers' classes are in the user's layer, if they are fewer than it has."""
    return head.positions.tolist() if isinstance(head, SomeLogits) and not head.masks else None


def answering_head(
    run: Callable[[], object], output: object, head: nn.Module, features: Tensor
) -> nn.Module | None:
    """The head, or what the module makes of it, whose logits are in the `output` that `run` gives."""
    given: list[Tensor] = []
    with head.register_forward_hook(lambda _, __, logits: given.append(logits.clone())):
        run()
    logits, found = head(features), list(tensors_in(output))
    # Under autocast, the module's own pass rounds.
    rounding = 8 * torch.finfo(given[0].dtype).eps * float(logits.abs().max())
    for each in chain([head], _selections(run, head, logits), _scalings(run, head, logits, found)):
        answer = each(features)
        if any(_is_answer(part, answer, rounding) for part in found):
            return TwoLogits(each) if answer.shape[1] == 1 else each
    return None


def has_rivals(output: object, features: Tensor, logits: Tensor) -> bool:
    """Whether the output holds something else that could be logits, such as a discriminator's."""
    return any(
        each.ndim == 2 and not torch.equal(each.float(), features) and not _is_answer(each, logits)
        for each in tensors_in(output)
        if len(list(tensors_in(output))) > 1
    )


def limited(head: nn.Module, kept: Sequence[int], features: Tensor) -> nn.Module:
    """The head with only the classes at these positions."""
    every = range(bare(head)(features).shape[1])
    known = set(head.positions.tolist() if isinstance(head, SomeLogits) else every)
    if list(kept) == list(range(head(features).shape[1])) and not isinstance(head, SomeLogits):
        return head
    if len(kept) < 2 or not known.issuperset(kept):
        raise UserError(f"classes: name two or more of the module's, by positions from 0 to {max(known)}")
    return SomeLogits(head.every if isinstance(head, SomeLogits) else head, kept)


def _is_answer(output: Tensor, logits: Tensor, rounding: float = 0.0) -> bool:
    """Whether the output is the logits, or their probabilities, plain or as logarithms."""
    if output.numel() != logits.numel():
        return False
    forms = [logits.sigmoid()] if logits.shape[1] == 1 else [logits.softmax(1), logits.log_softmax(1)]
    # Masks are written with any large number.
    floor = _RULED_OUT / 20
    found = output.reshape(logits.shape).float().clamp_min(floor)
    return any(
        torch.allclose(found, form.clamp_min(floor), 1e-4, 1e-6 + rounding) for form in (logits, *forms)
    )


def _scalings(
    run: Callable[[], object], head: nn.Module, logits: Tensor, found: list[Tensor]
) -> Iterator[Scaled]:
    """Guesses from a pass in which the head gives zeros. A softmax keeps only the logits' differences."""

    def centred(values: Tensor) -> Tensor:
        return values - values.mean(1, keepdim=True) if values.shape[1] > 1 else values

    with head.register_forward_hook(lambda _, __, given: torch.zeros_like(given)):
        at_zero = list(tensors_in(run()))
    inverse = torch.log if logits.shape[1] > 1 else torch.logit
    for pair in (each for each in zip(found, at_zero, strict=False) if each[0].numel() == logits.numel()):
        both = torch.stack(pair).reshape(2, *logits.shape).float()
        for values, shifts in (both, inverse(both)):
            factor = (centred(values - shifts) * centred(logits)).sum() / centred(logits).square().sum()
            if factor > 0:
                yield Scaled(head, factor, shifts[0].clone())


def _selections(run: Callable[[], object], head: nn.Module, logits: Tensor) -> Iterator[SomeLogits]:
    """Guesses from a pass in which the head's logits spell their own positions.

    A softmax keeps only differences. Those of t and of t² still give t: their ratio is a sum of two.
    """
    count = logits.shape[1]
    ramp = torch.arange(count, dtype=torch.float64) / count
    spelt = torch.stack([ramp, *[ramp.square()] * (len(logits) - 1)])
    try:
        with head.register_forward_hook(lambda *_: spelt.clone()):
            outputs = list(tensors_in(run()))
    except Exception:
        return
    for output in (each for each in outputs if each.ndim == 2 and len(each) == len(logits)):
        for values in (output.double(), output.double().log()):
            live = values[0] > _RULED_OUT / 20
            if output.shape[1] == count and 1 < live.sum() < count:
                yield SomeLogits(head, live.nonzero()[:, 0].tolist(), masks=True)
            first, second = values[:2] - values[:2, :1]
            far = first.abs().argmax()
            positions = (count * (first + (second[far] / first[far] - first[far]) / 2)).round()
            if ((positions >= 0) & (positions < count)).all():
                yield SomeLogits(head, positions.long().tolist())
