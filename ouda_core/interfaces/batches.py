"""What aligners and memories are handed. None of it holds a target label or a file name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from torch import Tensor

Moment = Literal["predict", "before", "after"]
Result = TypeVar("Result")


class Again(Protocol):
    def __call__(
        self,
        *,
        parameters: Mapping[str, Tensor] | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
        track: bool = False,
        corrected: bool = True,
    ) -> "Embedded": ...


def _outside_a_step(**_: Any) -> "Embedded":
    raise NotImplementedError("only the target that a hook is handed can pass through the model again")


@dataclass(frozen=True, kw_only=True, eq=False)
class Embedded:
    """A batch as the model sees it."""

    trunk: Tensor
    """The frozen trunk's output."""
    features: Tensor
    """The encoder's output, samples × width."""
    logits: Tensor
    """The head's output, samples × classes."""
    views: tuple["Embedded", ...] = ()
    """The same samples, augmented, if an aligner asked for them."""
    corrected: bool = False
    """Whether a memory's `correct_layer` has changed this batch on its way through the trunk."""
    weights: Tensor | None = None
    """How much each sample counts in a loss, if a memory weighs or replays them. A loss is handed
    only the samples that count; `observe` gets them all."""
    inputs: Tensor | None = None
    """The samples as the network takes them: on the stream, for a memory with `replay_inputs`."""
    again: Again = field(default=_outside_a_step, repr=False)
    """`again()` passes these samples through the model once more, under the same batch-norm mode.
    `parameters` stand in for those of `model.adapting()`, and `transform` changes the inputs first.
    They may also name batch norm's running statistics, which these samples enter with `track`.
    A `transform` may keep only some samples. With `corrected=False`, they meet no `correct_layer`."""
    _computed: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def once(self, compute: Callable[["Embedded"], Result]) -> Result:
        """`compute(self)`, kept with the batch, which a step hands to `refine`, `observe` and `refine` again.

        Give the same function or method each time, and let it read nothing that `observe` changes.
        """
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return self._computed[compute]

    def __len__(self) -> int:
        return len(self.features)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reference:
    """Labelled features to compare the target with: a source batch, or what a memory recalled."""

    features: Tensor
    """Samples × width."""
    logits: Tensor
    """Samples × classes."""
    labels: Tensor
    """Each sample's class, as a position in the logits."""
    trunk: Tensor | None = None
    """The frozen trunk's output; None when recalled."""
    rows: Tensor | None = None
    """Each sample's position in the source; None when recalled."""

    def __len__(self) -> int:
        return len(self.features)


@dataclass(frozen=True, kw_only=True, eq=False)
class Answer:
    """The answer to a batch on its way through the memories."""

    logits: Tensor
    """In `refine`, as the earlier memories left it. In `observe`, as the last memory left it."""
    received: Tensor
    """What this memory's `refine` was handed."""
    moment: Moment
    """`before` or `after` the memories observe this batch of the stream, where order carries
    information; or `predict`, where each sample must be answered on its own."""
    source_logits: Callable[[], Tensor]
    """Computes what the fitted, unadapted composition answers."""
