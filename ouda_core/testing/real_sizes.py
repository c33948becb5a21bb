"""Samples as large as a run's batches, which hypothesis cannot draw, and a way to shrink them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor

Fault = TypeVar("Fault")

# The quick ones come first. The two lengths share no factor, so that all pairs come up.
_ROWS = (36, 64, 7, 36, 129, 50, 256)
_WIDTHS = (16, 256, 64)
_MOST_TRIES = 2000


@dataclass(frozen=True)
class Pooled:
    """Samples as rows of one pool, so that one which is another's shuffle stays so as both shrink."""

    pool: Tensor
    rows: dict[str, Tensor]

    @property
    def samples(self) -> dict[str, Tensor]:
        return {name: self.pool[rows] for name, rows in self.rows.items()}

    def keeping(self, kept: Tensor) -> "Pooled":
        """Only the rows of the pool that the mask has."""
        places = kept.cumsum(0) - 1
        return Pooled(self.pool[kept], {name: places[rows[kept[rows]]] for name, rows in self.rows.items()})


@dataclass(frozen=True)
class Limits:
    min_rows: int
    max_rows: int
    width: int | None
    equal_sizes: bool

    def allow(self, case: Pooled) -> bool:
        sizes = {len(rows) for rows in case.rows.values()}
        fits = case.pool.shape[1] == self.width if self.width else case.pool.shape[1] > 0
        return fits and min(sizes) >= self.min_rows and not (self.equal_sizes and len(sizes) > 1)


def real_cases(names: Sequence[str], limits: Limits, count: int, seed: int) -> Iterator[Pooled]:
    """Like features, half of them after a ReLU. In every second case `b` is a shuffle of `a`, as `a2` is."""
    random = torch.Generator().manual_seed(seed)
    own = [name for name in names if len(name) == 1]
    for number in range(count):
        most = min(max(_ROWS[number % len(_ROWS)], limits.min_rows), limits.max_rows)
        shape = most, len(own), limits.width or _WIDTHS[number % len(_WIDTHS)]
        pool = torch.randn(shape, generator=random) + torch.randn(shape[1:], generator=random)
        rows: dict[str, Tensor] = {}
        for name in names:
            if original := name[0] if name not in own else "a" if name == "b" and number % 2 else None:
                rows[name] = rows[original][torch.randperm(len(rows[original]), generator=random)]
            else:
                fewer = name != "a" and number % 4 == 2 and not limits.equal_sizes
                size = max(most // 2, limits.min_rows) if fewer else most
                rows[name] = torch.arange(size) * len(own) + own.index(name)
        yield Pooled((pool.relu() if number % 8 > 3 else pool).flatten(0, 1).float(), rows)


def shrunk(case: Pooled, fault: Fault, judge: Callable[[Pooled], Fault | None], limits: Limits) -> Fault:
    """What `judge` says of the case, once it has as few columns, rows and digits as still show a fault."""
    tries = 0

    def improves(other: Pooled) -> bool:
        nonlocal case, fault, tries
        if tries == _MOST_TRIES or not limits.allow(other) or other.pool.equal(case.pool):
            return False
        tries += 1
        if (found := judge(other)) is not None:
            case, fault = other, found
        return found is not None

    def by_halves(axis: int, change: Callable[[Tensor], Pooled], unit: int = 1) -> None:
        size = case.pool.shape[axis] // unit
        while size := size // 2:
            for start in reversed(range(0, case.pool.shape[axis], size * unit)):
                places = torch.arange(case.pool.shape[axis])
                improves(change((places < start) | (places >= start + size * unit)))

    for _ in range(2):
        by_halves(1, lambda kept: replace(case, pool=case.pool[:, kept]))
        together = sum(len(name) == 1 for name in case.rows) if limits.equal_sizes else 1
        by_halves(0, lambda kept: case.keeping(kept), together)
        any(improves(replace(case, pool=case.pool.round(decimals=digits) + 0)) for digits in range(3))
    by_halves(0, lambda kept: replace(case, pool=case.pool.where(kept[:, None], 0)))
    return fault
