"""The Sinkhorn divergence, solved by geomloss."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from ouda_core import Discrepancy
from ouda_plugins.discrepancies.samples import paired


def sinkhorn_divergence(first: Tensor, second: Tensor, *, blur: float, scaling: float) -> Tensor:
    """Tends to the squared 2-Wasserstein distance as `blur`, a share of the data's radius, tends to 0.

    Takes rows × width, or a batch of such problems, each of which is scaled on its own.
    """
    from geomloss import SamplesLoss

    pooled = torch.cat([first, second], dim=-2).detach()
    centre = pooled.mean(-2, keepdim=True)
    norms = (pooled - centre).norm(dim=-1, keepdim=True)
    radius = norms.square().mean(-2, keepdim=True).sqrt()
    unit = torch.where(radius > 0, radius, 1)
    # Left to find the diameter itself, geomloss crashes where it is zero or not finite.
    diameter = 2 * float((norms / unit).max())
    diameter = max(diameter, 2, blur) if math.isfinite(diameter) else 2
    solve = SamplesLoss("sinkhorn", p=2, blur=blur, scaling=scaling, diameter=diameter, backend="tensorized")
    # geomloss leaves autograd switched on, whatever it was.
    with torch.set_grad_enabled(torch.is_grad_enabled()):
        half = solve(((first - centre) / unit).contiguous(), ((second - centre) / unit).contiguous())
    # Its cost is half the squared distance, and its finite iteration can end just below zero.
    return 2 * half.clamp_min(0) * radius[..., 0, 0].square()


class SinkhornOptions(Discrepancy.Options):
    blur: PositiveFloat = 0.05
    """The scale below which points are not told apart, as a share of the root mean squared distance of
    all points from their centre."""
    scaling: Annotated[float, Field(gt=0, le=0.999)] = 0.8
    """How much of the blur is left after each iteration. Nearer to 1 is slower and more exact."""


class Sinkhorn(Discrepancy):
    """The debiased entropic transport cost. It is a squared distance, so it has no triangle inequality."""

    class Options(SinkhornOptions):
        pass

    options: Options

    axioms = frozenset({"non-negativity", "symmetry", "identity", "permutation"})

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = paired(first, second)
        return sinkhorn_divergence(first, second, blur=self.options.blur, scaling=self.options.scaling)
