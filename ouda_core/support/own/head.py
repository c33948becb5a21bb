"""How the output of a user's module follows from its head's logits."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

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


def bare(head: nn.Module) -> nn.Module:
    """The user's own layer."""
    return (
        head.single if isinstance(head, TwoLogits) else head.every if isinstance(head, SomeLogits) else head
    )


def kept_positions(head: nn.Module) -> list[int] | None:
    """Where the answers' classes are in the user's layer, if they are fewer than it has."""
    return head.positions.tolist() if isinstance(head, SomeLogits) and not head.masks else None


def answering_head(
    run: Callable[[], object], output: object, head: nn.Module, features: Tensor
) -> nn.Module | None:
    """The head, or a selection from it, whose logits are in the `output` that `run` gives."""
    logits, found = head(features), list(_tensors(output))
    if any(_is_answer(each, logits) for each in found):
        return TwoLogits(head) if logits.shape[1] == 1 else head
    for selection in _selections(run, head, logits):
        if any(_is_answer(each, selection(features)) for each in found):
            return selection
    return None


def has_rivals(output: object, features: Tensor, logits: Tensor) -> bool:
    """Whether the output holds something else that could be logits, such as a discriminator's."""
    return any(
        each.ndim == 2 and not torch.equal(each, features) and not _is_answer(each, logits)
        for each in _tensors(output)
    )


def limited(head: nn.Module, kept: Sequence[int], features: Tensor) -> nn.Module:
    """The head with only the classes at these positions."""
    every = range(bare(head)(features).shape[1])
    known = set(head.positions.tolist() if isinstance(head, SomeLogits) else every)
    if list(kept) == list(range(head(features).shape[1])) and not isinstance(head, SomeLogits):
        return head
    if len(kept) < 2 or not known.issuperset(kept):
        raise UserError(f"classes: name two or more of the module's, by positions from 0 to {max(known)}")
    return SomeLogits(bare(head), kept)


def _tensors(output: object) -> Iterator[Tensor]:
    """Those in any nesting of tuples, dicts and records. What is called `logits` stands alone."""
    if isinstance(output, Tensor):
        yield from [output] * output.is_floating_point()
    elif (named := getattr(output, "logits", None)) is not None:
        yield from _tensors(named)
    elif isinstance(output, Mapping):
        yield from _tensors(output.get("logits", list(output.values())))
    elif isinstance(output, tuple | list):
        for each in output:
            yield from _tensors(each)
    elif hasattr(output, "__dict__"):
        yield from _tensors([each for each in vars(output).values() if isinstance(each, Tensor)])


def _is_answer(output: Tensor, logits: Tensor) -> bool:
    """Whether the output is the logits, or their probabilities, plain or as logarithms."""
    if output.numel() != logits.numel():
        return False
    forms = [logits.sigmoid()] if logits.shape[1] == 1 else [logits.softmax(1), logits.log_softmax(1)]
    # Masks are written with any large number.
    floor = _RULED_OUT / 20
    found = output.reshape(logits.shape).float().clamp_min(floor)
    return any(torch.allclose(found, form.clamp_min(floor), 1e-4, 1e-6) for form in (logits, *forms))


def _selections(run: Callable[[], object], head: nn.Module, logits: Tensor) -> Iterator[SomeLogits]:
    """Guesses from a pass in which the head's logits spell their own positions.

    A softmax keeps only differences. Those of t and of t² still give t: their ratio is a sum of two.
    """
    count = logits.shape[1]
    ramp = torch.arange(count, dtype=torch.float64) / count
    spelt = torch.stack([ramp, *[ramp.square()] * (len(logits) - 1)])
    try:
        with head.register_forward_hook(lambda *_: spelt.clone()):
            outputs = list(_tensors(run()))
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
