"""The sliced 2-Wasserstein distance."""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ouda_core import Discrepancy
from ouda_plugins.discrepancies.samples import paired
from ouda_plugins.discrepancies.sinkhorn import sinkhorn_divergence

Solver = Literal["sort", "geomloss"]


def unit_directions(count: int, like: Tensor, seed: int | None = None) -> Tensor:
    """Rows drawn uniformly from the unit sphere: by a seed, or else by torch's global generator."""
    if seed is None:
        drawn = torch.randn(count, like.shape[1], device=like.device, dtype=like.dtype)
    else:
        # On the CPU and in one type, so that a seed means the same directions everywhere.
        generator = torch.Generator().manual_seed(seed)
        drawn = torch.randn(count, like.shape[1], generator=generator, device="cpu", dtype=torch.float32)
    return torch.nn.functional.normalize(drawn.to(like), dim=1)


def squared_swd(first: Tensor, second: Tensor, directions: Tensor, solver: Solver = "sort") -> Tensor:
    """The mean, over the directions, of the squared 2-Wasserstein distance between the projections."""
    # Far from the origin, projecting would round away the differences between the points.
    origin = first[:1].detach()
    first, second = directions @ (first - origin).T, directions @ (second - origin).T
    if solver == "geomloss":
        return sinkhorn_divergence(first[..., None], second[..., None], blur=0.05, scaling=0.9).mean()
    return _by_sorting(first, second).mean()


def _by_sorting(first: Tensor, second: Tensor) -> Tensor:
    first, second = first.sort().values, second.sort().values
    n, m = first.shape[1], second.shape[1]
    if n == m:
        return (first - second).square().mean(1)
    # Both quantile functions are constant between these levels, which count in steps of 1 / (n × m).
    steps = [torch.arange(0, n * m, step, device=first.device) for step in (m, n)]
    levels = torch.cat(steps).sort().values
    widths = levels.diff(append=levels.new_full((1,), n * m)).to(first.dtype) / (n * m)
    gaps = first.index_select(1, levels // m) - second.index_select(1, levels // n)
    return (gaps.square() * widths).sum(1)


class SwdOptions(Discrepancy.Options):
    projections: PositiveInt = 100
    """How many random directions the distance is averaged over."""
    solver: Solver = "sort"
    """`sort` is exact and quick; `geomloss` approximates each projection's distance by Sinkhorn's method."""


class Swd(Discrepancy):
    """A pseudometric only if it is solved exactly, is not squared, and all pairs share the directions."""

    class Options(SwdOptions):
        squared: bool = False
        """Give the square, which is what the aligner minimises."""
        seed: Annotated[int, Field(ge=0, lt=2**63)] | None = 0
        """Fixes the directions. With `null`, each call draws fresh ones from torch's global generator."""

    options: Options

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.axioms = frozenset({"non-negativity", "identity"})
        if self.options.seed is not None:
            self.axioms |= {"symmetry", "permutation"}
            if self.options.solver == "sort" and not self.options.squared:
                self.axioms |= {"triangle"}

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = paired(first, second)
        directions = unit_directions(self.options.projections, first, self.options.seed)
        squared = squared_swd(first, second, directions, self.options.solver)
        return squared if self.options.squared else squared.sqrt()
