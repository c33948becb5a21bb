"""Distributions and functions on finitely many points. Given integers and fractions, all is exact."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ouda_core import UserError

Distribution = Mapping[Any, Any]
"""Each point's probability."""
Function = Mapping[Any, Any] | Callable[[Any], Any]
"""A hypothesis, a labelling or a generator: a table of values, or a callable."""
Loss = Callable[[Any, Any], Any]

LOSSES: dict[str, Loss] = {"zero-one": lambda a, b: int(a != b), "absolute": lambda a, b: abs(a - b)}


def value_at(function: Function, point: Any) -> Any:
    if not isinstance(function, Mapping):
        return function(point)
    if point not in function:
        raise UserError(f"the table {dict(function)} has no value at {point!r}: give one for every point")
    return function[point]


def check_distribution(distribution: Distribution) -> None:
    if not isinstance(distribution, Mapping):
        raise UserError(
            f"a distribution maps each point to its probability, but this is a {type(distribution).__name__}:"
            " to compare samples, use `swd`, `sinkhorn`, `mmd` or `proxy-a`"
        )
    masses = distribution.values()
    if any(mass < 0 for mass in masses) or not math.isclose(sum(masses), 1, abs_tol=1e-6):
        raise UserError(f"probabilities must be at least 0 and add up to 1, unlike {dict(distribution)}")


def disagreement(distribution: Distribution, first: Function, second: Function, loss: Loss) -> Any:
    """ε(h, h′): the expected loss between two functions. Against a labelling, it is the error."""
    check_distribution(distribution)
    return sum(
        mass * loss(value_at(first, point), value_at(second, point)) for point, mass in distribution.items()
    )


def pushforward(distribution: Distribution, generator: Function) -> dict[Any, Any]:
    """P(g(x)): the distribution of the features."""
    check_distribution(distribution)
    features: dict[Any, Any] = {}
    for point, mass in distribution.items():
        feature = value_at(generator, point)
        features[feature] = features.get(feature, 0) + mass
    return features
