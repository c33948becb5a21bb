"""The generator discrepancy: Definition 2 of the SFD paper."""

from collections.abc import Iterable, Mapping
from typing import Any

from ouda_core import Discrepancy, UserError
from ouda_plugins.discrepancies.finite import Function
from ouda_plugins.discrepancies.h_delta_h import HDeltaH


class GeneratorDiscrepancy(Discrepancy):
    """The largest HΔH distance between two generators' features, over all distributions of the input."""

    class Options(HDeltaH.Options):
        pass

    options: Options

    compares = "generators"
    axioms = HDeltaH.axioms

    def __call__(
        self,
        first: Mapping[Any, Any],
        second: Mapping[Any, Any],
        hypotheses: Iterable[Function] | None = None,
    ) -> Any:
        """The generators map the same inputs to features. The hypotheses are as for `h-delta-h`."""
        if not (isinstance(first, Mapping) and isinstance(second, Mapping)):
            raise UserError("a generator is a table from inputs to features: pass {x: g(x) for x in inputs}")
        if not first or first.keys() != second.keys():
            raise UserError("the two generators must have the same inputs, and at least one")
        hypotheses = None if hypotheses is None else list(hypotheses)
        distance = HDeltaH(loss=self.options.loss)
        # The distance is convex in the input's distribution, so its supremum lies at a single input.
        moves = {(first[point], second[point]) for point in first}
        return max(distance({one: 1}, {other: 1}, hypotheses) for one, other in moves)
