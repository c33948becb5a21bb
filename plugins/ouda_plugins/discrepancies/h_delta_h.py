"""The HΔH distance: Definition 1 of the SFD paper."""

from collections.abc import Iterable
from itertools import combinations, product
from numbers import Real
from typing import Any, Literal

from pydantic.json_schema import SkipJsonSchema

from ouda_core import Discrepancy, UserError
from ouda_plugins.discrepancies.finite import (
    LOSSES,
    Distribution,
    Function,
    Loss,
    check_distribution,
    disagreement,
)


def thresholds(points: Iterable[Any]) -> list[Function]:
    """All that the hypotheses `z > t`, for any real t, can do on these points."""
    points = set(points)
    if not all(isinstance(point, Real) for point in points):
        raise UserError("the default hypotheses are thresholds, which need numbers: pass `hypotheses=[...]`")
    return [dict.fromkeys(points, 1), *({point: int(point > cut) for point in points} for cut in points)]


class HDeltaH(Discrepancy):
    """Twice the most by which two hypotheses disagree more under one distribution than under the other."""

    class Options(Discrepancy.Options):
        loss: Literal["zero-one", "absolute"] | SkipJsonSchema[Loss] = "zero-one"
        """How two hypotheses' answers are compared. In Python, also any function of two answers."""

    options: Options

    compares = "distributions"
    axioms = frozenset({"non-negativity", "symmetry", "identity", "triangle", "permutation"})

    def __call__(
        self, first: Distribution, second: Distribution, hypotheses: Iterable[Function] | None = None
    ) -> Any:
        """The hypotheses are tables or callables; by default, all thresholds on the real line."""
        check_distribution(first)
        check_distribution(second)
        hypotheses = thresholds([*first, *second]) if hypotheses is None else list(hypotheses)
        if not hypotheses:
            raise UserError("the hypothesis class is empty: give at least one hypothesis")
        loss, pairs = self.options.loss, list(product(hypotheses, repeat=2))
        if isinstance(loss, str):
            # These are symmetric and vanish on equal answers, so unordered pairs cover the supremum.
            loss, pairs = LOSSES[loss], list(combinations(hypotheses, 2))
        gaps = (
            abs(disagreement(first, one, other, loss) - disagreement(second, one, other, loss))
            for one, other in pairs
        )
        return 2 * max(gaps, default=0)
