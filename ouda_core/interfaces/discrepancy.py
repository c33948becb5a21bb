"""Discrepancies measure how far apart two things are, and say which axioms they obey."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from ouda_core.interfaces.component import Component

Axiom = Literal["non-negativity", "symmetry", "identity", "triangle", "permutation"]


class Discrepancy(Component, ABC):
    """A distance. Its claims may depend on its options, so they are read from the configured instance."""

    compares: Literal["samples", "distributions", "generators"] = "samples"
    """Samples are two tensors of one width, one row per sample."""
    axioms: frozenset[Axiom] = frozenset()

    @abstractmethod
    def __call__(self, first: Any, second: Any) -> Any:
        """The distance, as a number or a scalar tensor."""
