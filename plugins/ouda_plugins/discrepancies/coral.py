"""The CORAL loss of https://arxiv.org/abs/1607.01719."""

import math

from torch import Tensor

from ouda_core import Discrepancy
from ouda_plugins.discrepancies.samples import paired


class Coral(Discrepancy):
    """‖C − C′‖² / 4d² for the samples' covariances and their width d. It is blind to their means."""

    axioms = frozenset({"non-negativity", "symmetry", "identity", "permutation"})
    min_rows = 2

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = paired(first, second)
        if min(len(first), len(second)) < self.min_rows:
            return first.new_tensor(math.nan)
        return (first.T.cov() - second.T.cov()).square().mean() / 4
