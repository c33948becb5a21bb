"""Hypothesis strategies that shrink towards what a person can work through by hand.

They draw only small integers. Hypothesis mixes larger constants from whatever modules are imported into
its draws, which would make a seeded search depend on them.
"""

from collections.abc import Hashable, Iterable
from fractions import Fraction
from typing import Any

import torch
from hypothesis import strategies as st
from torch import Tensor

from ouda_core.support.errors import UserError

_POINTS = range(4)
_FREE_COLUMNS = 8


def samples(
    count: int = 2,
    *,
    min_rows: int = 1,
    max_rows: int | None = None,
    width: int | None = None,
    equal_sizes: bool = False,
) -> st.SearchStrategy[tuple[Tensor, ...]]:
    """`count` float32 matrices of one width, with entries from −20 to 20, often tied.

    By default they have 1 to 3 columns, and up to 4 rows more than `min_rows`. Columns past the eighth
    repeat the earlier ones, which keeps a wide sample within what hypothesis can shrink.
    """
    most = min_rows + 4 if max_rows is None else max_rows
    if count < 1 or not 1 <= min_rows <= most or (width is not None and width < 1):
        raise UserError(
            "`count`, `min_rows` and `width` must be at least 1, and `max_rows` at least `min_rows`"
        )
    sizes, entries = st.integers(0, most - min_rows), st.integers(-20, 20)

    @st.composite
    def matrices(draw: st.DrawFn) -> tuple[Tensor, ...]:
        columns = width or draw(st.integers(1, 3))
        # All are drawn and the last are kept: shrinking zeroes the first ones, and can then drop them.
        free = min(width or 3, _FREE_COLUMNS)
        divisor = draw(st.sampled_from([1, 4, 10, 100]))
        row = st.tuples(*[entries] * free)
        fewest, largest = [min_rows + draw(sizes)] * 2 if equal_sizes else (min_rows, most)
        matrix = st.lists(row, min_size=fewest, max_size=largest)
        drawn = (torch.tensor(draw(matrix), dtype=torch.float32) / divisor for _ in range(count))
        return tuple(each[:, torch.arange(-columns, 0) % free].contiguous() for each in drawn)

    return matrices()


def distributions(points: Iterable[Hashable] = _POINTS) -> st.SearchStrategy[dict[Any, Fraction]]:
    """A dictionary from some of the points to fractions that add up to exactly 1."""

    def normalised(weights: dict[Any, int]) -> dict[Any, Fraction]:
        return {point: Fraction(weight, sum(weights.values())) for point, weight in weights.items()}

    return st.dictionaries(st.sampled_from(list(points)), st.integers(1, 9), min_size=1).map(normalised)


def generators(
    inputs: Iterable[Hashable] = _POINTS, features: Iterable[Any] = _POINTS
) -> st.SearchStrategy[dict[Any, Any]]:
    """A dictionary that gives every input one of the features."""
    keys, feature = list(inputs), st.sampled_from(list(features))
    return st.tuples(*[feature] * len(keys)).map(lambda values: dict(zip(keys, values, strict=True)))


def hypothesis_classes(
    points: Iterable[Hashable] = _POINTS, answers: Iterable[Any] = (0, 1), *, max_size: int = 4
) -> st.SearchStrategy[list[dict[Any, Any]]]:
    """A list of one or more hypotheses, each a dictionary that gives every point one of the answers."""
    return st.lists(generators(points, answers), min_size=1, max_size=max_size)
