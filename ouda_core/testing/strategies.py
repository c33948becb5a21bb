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
    """Draw small float32 matrices of one width, with entries from −20 to 20 that are often tied.

    Args:
        count: How many matrices.
        min_rows: The fewest rows of each.
        max_rows: The most; by default 4 more.
        width: The columns; by default 1 to 3. Those past the eighth repeat the earlier ones, which keeps a
            wide sample within what hypothesis can shrink.
        equal_sizes: Whether all have as many rows.

    Returns:
        A strategy of tuples of tensors.

    Raises:
        UserError: If a size is below 1, or `max_rows` below `min_rows`.

    Examples:
        >>> from hypothesis import find
        >>> from ouda_core.testing import samples
        >>> find(samples(width=2), lambda pair: True)
        (tensor([[0., 0.]]), tensor([[0., 0.]]))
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
    """Draw probability distributions on a few points.

    Args:
        points: Those that may have a probability.

    Returns:
        A strategy of dictionaries from some of the points to fractions that add up to exactly 1.

    Examples:
        >>> from hypothesis import find
        >>> from ouda_core.testing import distributions
        >>> sum(find(distributions("ab"), lambda p: len(p) == 2).values())
        Fraction(1, 1)
    """

    def normalised(weights: dict[Any, int]) -> dict[Any, Fraction]:
        return {point: Fraction(weight, sum(weights.values())) for point, weight in weights.items()}

    return st.dictionaries(st.sampled_from(list(points)), st.integers(1, 9), min_size=1).map(normalised)


def generators(
    inputs: Iterable[Hashable] = _POINTS, features: Iterable[Any] = _POINTS
) -> st.SearchStrategy[dict[Any, Any]]:
    """Draw feature generators on a few inputs.

    Args:
        inputs: Those that a generator takes.
        features: Those that it may give.

    Returns:
        A strategy of dictionaries that give every input one of the features.

    Examples:
        >>> from hypothesis import find
        >>> from ouda_core.testing import generators
        >>> find(generators("ab"), lambda g: True)
        {'a': 0, 'b': 0}
    """
    keys, feature = list(inputs), st.sampled_from(list(features))
    return st.tuples(*[feature] * len(keys)).map(lambda values: dict(zip(keys, values, strict=True)))


def hypothesis_classes(
    points: Iterable[Hashable] = _POINTS, answers: Iterable[Any] = (0, 1), *, max_size: int = 4
) -> st.SearchStrategy[list[dict[Any, Any]]]:
    """Draw small sets of classifiers.

    Args:
        points: Those that a classifier takes.
        answers: Those that it may give.
        max_size: The most classifiers in a set.

    Returns:
        A strategy of lists of one or more dictionaries, each of which gives every point an answer.

    Examples:
        >>> from hypothesis import find
        >>> from ouda_core.testing import hypothesis_classes
        >>> find(hypothesis_classes("ab"), lambda each: True)
        [{'a': 0, 'b': 0}]
    """
    return st.lists(generators(points, answers), min_size=1, max_size=max_size)
