"""What each axiom demands, and how to say that it is broken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from torch import Tensor

_MOST_WRITTEN = 600


@dataclass(frozen=True, kw_only=True)
class Law:
    """An axiom as a test on the distances of a few pairs."""

    statement: str
    pairs: tuple[tuple[str, str], ...]
    """The arguments of each call. `a2` is `a` in another order."""
    excess: Callable[..., Any]
    """From the pairs' distances, by how much the axiom is broken; at most 0 where it holds."""
    advice: str

    @property
    def names(self) -> list[str]:
        return sorted({name for pair in self.pairs for name in pair})


LAWS = {
    "non-negativity": Law(
        statement="d(a, b) ≥ 0",
        pairs=(("a", "b"),),
        excess=lambda ab: -ab,
        advice="Look for a difference with no absolute value around it, or an unbiased estimate.",
    ),
    "symmetry": Law(
        statement="d(a, b) = d(b, a)",
        pairs=(("a", "b"), ("b", "a")),
        excess=lambda ab, ba: abs(ab - ba),
        advice="Treat both arguments alike, or average the two directions. Fix any random draw with a seed.",
    ),
    "identity": Law(
        statement="d(a, a) = 0",
        pairs=(("a", "a"),),
        excess=abs,
        advice="Remove any added constant, or subtract the bias: d(a, b) − (d(a, a) + d(b, b)) / 2.",
    ),
    "triangle": Law(
        statement="d(a, c) ≤ d(a, b) + d(b, c)",
        pairs=(("a", "c"), ("a", "b"), ("b", "c")),
        excess=lambda ac, ab, bc: ac - ab - bc,
        advice="If it is a squared distance, take its root. Let all pairs share any kernel or projection.",
    ),
    "permutation": Law(
        statement="d(a, b) = d(a2, b2), where a2 and b2 are a and b in another order",
        pairs=(("a", "b"), ("a2", "b2")),
        excess=lambda before, after: abs(before - after),
        advice="Sort or average the rows: do not pick them by position. Fix any random draw with a seed.",
    ),
}


def reordered(thing: Any, order: Sequence[int]) -> Any:
    """A sample's rows, or a table's entries, in this order."""
    if isinstance(thing, Tensor):
        return thing[list(order)]
    entries = list(thing.items())
    return dict(entries[position] for position in order)


def written(thing: Any) -> str:
    """Python that builds the thing, or a number as a person would write it."""
    if isinstance(thing, Tensor):
        if thing.numel() > _MOST_WRITTEN:
            return f"<{len(thing)} × {thing.shape[1]} numbers from {thing.min():.2g} to {thing.max():.2g}>"
        # Through text, so that float32's 0.1 does not come out as 0.10000000149.
        return f"torch.tensor({[[float(str(entry)) for entry in row] for row in thing.numpy()]})"
    if isinstance(thing, Mapping):
        return "{" + ", ".join(f"{key!r}: {written(value)}" for key, value in thing.items()) + "}"
    return str(thing) if isinstance(thing, Fraction | int) else f"{thing:.7g}"
