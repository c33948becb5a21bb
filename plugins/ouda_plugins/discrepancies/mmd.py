"""The maximum mean discrepancy under a Gaussian kernel."""

import math
from typing import Any, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from ouda_core import Discrepancy
from ouda_plugins.discrepancies.samples import paired


class Mmd(Discrepancy):
    """A pseudometric only as a `distance` with a fixed bandwidth, where all pairs share one kernel."""

    class Options(Discrepancy.Options):
        bandwidth: PositiveFloat | Literal["median"] = "median"
        """σ in exp(−‖x − y‖² / 2σ²). `median` is that of the non-zero distances among all the points."""
        kernels: int = Field(default=1, ge=1, le=33)
        """The kernel is a sum of this many, whose σ² double from one to the next around the bandwidth's."""
        form: Literal["distance", "squared", "unbiased"] = "distance"
        """`unbiased` estimates the square without pairing a point with itself, and can be negative."""

    options: Options

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.axioms = frozenset({"symmetry", "permutation"})
        if self.options.form == "unbiased":
            self.min_rows = 2
        else:
            self.axioms |= {"non-negativity", "identity"}
        if self.options.form == "distance" and self.options.bandwidth != "median":
            self.axioms |= {"triangle"}

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = paired(first, second)
        n, m = len(first), len(second)
        # The three means nearly cancel, and a root would magnify what float32 leaves of them.
        # Apple's mps has no float64, and no `pdist`.
        points = torch.cat([first, second])
        points = (points if points.is_cuda else points.cpu()).double()
        if min(n, m) < self.min_rows or not points.isfinite().all():
            return first.new_tensor(math.nan)
        distances = torch.pdist(points)
        # The kernel less 1, which cancels in the result and spares the diagonal.
        scales = 2 ** (torch.arange(self.options.kernels).to(distances) - (self.options.kernels - 1) / 2)
        kernel = torch.expm1(-(distances / self._bandwidth(distances)).square() / (2 * scales[:, None])).sum(
            0
        )
        row, column = torch.triu_indices(n + m, n + m, offset=1, device=points.device)
        own = 1 if self.options.form == "unbiased" else 0
        squared = 2 * (
            kernel[column < n].sum() / (n * (n - own))
            + kernel[row >= n].sum() / (m * (m - own))
            - kernel[(row < n) & (column >= n)].sum() / (n * m)
        )
        if self.options.form != "unbiased":
            squared = squared.clamp_min(0)
        # The root has no gradient at 0.
        return (squared.sqrt() if self.options.form == "distance" and squared > 0 else squared).to(first)

    def _bandwidth(self, distances: Tensor) -> Tensor | float:
        if self.options.bandwidth != "median":
            return self.options.bandwidth
        apart = distances[distances > 0].detach()
        return apart.median() if len(apart) else 1.0
