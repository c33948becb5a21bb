"""The HΔH distance: Definition 1 of the SFD paper."""

from collections.abc import Iterable
from itertools import combinations
from numbers import Real
from typing import Any, Literal

from ouda_core import Discrepancy, UserError
from ouda_plugins.discrepancies.finite import LOSSES, Distribution, Function, check_distribution, disagreement


def thresholds(points: Iterable[Any]) -> list[Function]:
    """All that the hypotheses `z > t`, for any real t, can do on these points."""
    points = set(points)
    if not all(isinstance(point, Real) for point in points):
        raise UserError("the default hypotheses are thresholds, which need numbers: pass `hypotheses=[...]`")
    return [dict.fromkeys(points, 1), *({point: int(point > cut) for point in points} for cut in points)]


class HDeltaH(Discrepancy):
    """Twice the most by which two hypotheses disagree more under one distribution than under the other."""

    class Options(Discrepancy.Options):
        loss: Literal["zero-one", "absolute"] = "zero-one"
        """How two hypotheses' answers are compared."""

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
        loss = LOSSES[self.options.loss]
        # Both losses are symmetric and vanish on equal answers, so unordered pairs cover the supremum.
        gaps = (
            abs(disagreement(first, one, other, loss) - disagreement(second, one, other, loss))
            for one, other in combinations(hypotheses, 2)
        )
        return 2 * max(gaps, default=0)
