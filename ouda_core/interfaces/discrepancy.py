"""Discrepancies measure how far apart two things are, and say which axioms they obey."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from ouda_core.interfaces.component import Component

Axiom = Literal["non-negativity", "symmetry", "identity", "triangle", "permutation"]


class Discrepancy(Component, ABC):
    """A distance. A declaration that depends on the options is set in `__init__`.

    Examples:
        >>> import torch
        >>> from ouda_core import Discrepancy
        >>> class MeanGap(Discrepancy):
        ...     axioms = frozenset({"symmetry", "triangle"})
        ...
        ...     def __call__(self, first, second):
        ...         return (first.mean(0) - second.mean(0)).norm()
        >>> MeanGap()(torch.zeros(2, 1), torch.ones(3, 1))
        tensor(1.)
    """

    compares: Literal["samples", "distributions", "generators"] = "samples"
    """Samples are two tensors of one width, one row per sample. A distribution maps each point to its
    probability, and a generator maps each input to its feature."""
    axioms: frozenset[Axiom] = frozenset()
    """`identity` is d(a, a) = 0, and `permutation` says that the order of the rows does not matter."""
    min_rows: int = 1
    """With fewer rows in either sample the distance is undefined, and the answer is NaN."""

    @abstractmethod
    def __call__(self, first: Any, second: Any) -> Any:
        """The distance, as a number or a scalar tensor."""
