"""Values against independent ones, and the answers to bad input."""

import math
from fractions import Fraction

import numpy as np
import ot
import pytest
import torch
from hypothesis import given, settings
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from ouda_core import UserError
from ouda_core.testing import samples
from ouda_plugins.discrepancies.coral import Coral
from ouda_plugins.discrepancies.generator import GeneratorDiscrepancy
from ouda_plugins.discrepancies.h_delta_h import HDeltaH
from ouda_plugins.discrepancies.mmd import Mmd
from ouda_plugins.discrepancies.proxy_a import ProxyA
from ouda_plugins.discrepancies.sinkhorn import Sinkhorn
from ouda_plugins.discrepancies.swd import Swd, unit_directions

theory = settings.get_profile("theory")
each_size = pytest.mark.parametrize("rows", [(24, 24), (24, 11), (1, 9), (1, 1)], ids=str)


def clouds(rows, width=6, shift=0.5):
    seeded = torch.Generator().manual_seed(0)
    first, second = (torch.randn(count, width, generator=seeded) for count in rows)
    return first, 1.5 * second + shift


def arrays(*tensors):
    return [tensor.double().numpy() for tensor in tensors]


@theory
@given(samples(max_rows=9))
def test_swd_agrees_with_pot(pair):
    a, b, directions = arrays(*pair, unit_directions(100, pair[0], seed=0))
    expected = ot.sliced_wasserstein_distance(a, b, projections=directions.T, p=2)
    assert float(Swd()(*pair)) == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_a_shift_costs_its_squared_length_over_the_width():
    a, shift = clouds((5, 5), width=4)[0], torch.tensor([3.0, 0, -4, 0])
    assert float(Swd(squared=True, projections=20_000)(a, a + shift)) == pytest.approx(25 / 4, rel=0.02)


@each_size
def test_the_two_solvers_agree(rows):
    a, b = clouds(rows)
    values, gradients = [], []
    for solver in ("sort", "geomloss"):
        moved = a.clone().requires_grad_()
        value = Swd(solver=solver, squared=True, projections=20)(moved, b)
        values.append(value.item())
        gradients.append(torch.autograd.grad(value, moved)[0])
    assert values[1] == pytest.approx(values[0], rel=0.03)
    # The blur spreads each point's match over its neighbours, which moves the gradient more than the value.
    assert (gradients[1] - gradients[0]).norm() < 0.15 * gradients[0].norm()


@each_size
def test_sinkhorn_is_near_the_exact_transport_cost(rows):
    a, b = clouds(rows)
    assert float(Sinkhorn()(a, b)) == pytest.approx(ot.emd2([], [], ot.dist(*arrays(a, b))), rel=0.03)


def test_sinkhorn_agrees_with_pot_at_a_wide_blur():
    pair, blur = clouds((12, 7)), 0.5
    a, b = arrays(*pair)
    regularisation = 2 * blur**2 * np.concatenate([a, b]).var(0).sum()

    def cost(x, y):
        return ot.solve(ot.dist(x, y), reg=regularisation, reg_type="KL", tol=1e-5).value

    expected = cost(a, b) - (cost(a, a) + cost(b, b)) / 2
    assert float(Sinkhorn(blur=blur, scaling=0.99)(*pair)) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    "discrepancy", [Sinkhorn(), Swd(squared=True, solver="geomloss", projections=5)], ids=repr
)
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_blur_follows_the_scale_of_the_data(discrepancy, scale):
    a, b = clouds((8, 5))
    scaled = float(discrepancy((a + 50) * scale, (b + 50) * scale))
    assert scaled / scale**2 == pytest.approx(float(discrepancy(a, b)), rel=1e-3)


@pytest.mark.parametrize("bandwidth", [0.7, "median"])
def test_mmd_agrees_with_kernel_matrices(bandwidth):
    pair = clouds((9, 5))
    a, b = arrays(*pair)
    sigma = np.median(pdist(np.concatenate([a, b]))) if bandwidth == "median" else bandwidth
    aa, bb, ab = (rbf_kernel(x, y, gamma=1 / (2 * sigma**2)) for x, y in [(a, a), (b, b), (a, b)])
    squared = aa.mean() + bb.mean() - 2 * ab.mean()
    unbiased = sum(each[~np.eye(len(each), dtype=bool)].mean() for each in (aa, bb)) - 2 * ab.mean()
    for form, expected in {"distance": math.sqrt(squared), "squared": squared, "unbiased": unbiased}.items():
        assert float(Mmd(bandwidth=bandwidth, form=form)(*pair)) == pytest.approx(expected, rel=1e-5)


def test_several_kernels_add_up_and_equal_samples_have_a_gradient():
    a, b = clouds((9, 5))
    alone = [Mmd(bandwidth=3 * 2 ** (power / 2), form="squared")(a, b) for power in (-1, 0, 1)]
    torch.testing.assert_close(Mmd(bandwidth=3, kernels=3, form="squared")(a, b), sum(alone))
    Mmd()(same := torch.ones(3, 2, requires_grad=True), torch.ones(2, 2)).backward()
    assert not same.grad.any()


@pytest.mark.parametrize("width", [1, 6])
def test_coral_is_the_papers_loss(width):
    a, b = arrays(*(pair := clouds((9, 5), width)))
    expected = np.square(np.cov(a.T) - np.cov(b.T)).sum() / (4 * width**2)
    assert float(Coral()(*pair)) == pytest.approx(expected, rel=1e-5)


def test_proxy_a_is_near_the_best_classifier_s():
    # Unit Gaussians whose means lie 2 apart are told apart with an error of Φ(−1) at best.
    a, b = torch.randn(1300, 2, generator=torch.Generator().manual_seed(0)).split([1000, 300])
    best = 2 * math.erf(1 / math.sqrt(2))
    assert ProxyA()(a, b + torch.tensor([2.0, 0])) == pytest.approx(best, abs=0.12)
    assert ProxyA()(a, b + 50) == 2
    assert ProxyA()(a, b) < 0.2


def test_proxy_a_is_not_fooled_by_more_columns_than_rows():
    a, b = torch.randn(72, 256, generator=torch.Generator().manual_seed(0)).split(36)
    assert ProxyA()(a, b) < 0.6


def test_finite_values_worked_by_hand():
    p, q = {0: Fraction(1, 2), 1: Fraction(1, 2)}, {0: Fraction(5, 6), 1: Fraction(1, 6)}
    hypotheses = [lambda z: 0, lambda z: 3 * z]
    assert HDeltaH()(p, q, hypotheses) == Fraction(2, 3)
    assert HDeltaH(loss="absolute")(p, q, hypotheses) == 2
    g1, g2 = {"x": 0, "y": 1}, {"x": 1, "y": 3}
    assert GeneratorDiscrepancy()(g1, g2, hypotheses) == 2
    assert GeneratorDiscrepancy(loss="absolute")(g1, g2, hypotheses) == 12


@pytest.mark.parametrize("discrepancy", [Swd(), Sinkhorn(), Mmd(), ProxyA()], ids=repr)
@pytest.mark.parametrize("dtype", [torch.int64, torch.float16, torch.float64], ids=str)
def test_the_type_and_layout_of_a_sample_do_not_matter(discrepancy, dtype):
    a, b = (cloud.mul(3).round() for cloud in clouds((6, 4), shift=2))
    transposed = a.to(dtype).T.contiguous().T
    assert float(discrepancy(transposed, b)) == pytest.approx(float(discrepancy(a, b)), rel=1e-4)


@pytest.mark.parametrize(
    ("discrepancy", "arguments", "message"),
    [
        (Swd(), (torch.ones(2, 3), torch.ones(2, 4)), "one width, not 3 and 4"),
        (Mmd(), (torch.ones(3), torch.ones(3)), "rows × columns"),
        (Sinkhorn(), (torch.ones(0, 3), torch.ones(2, 3)), "at least one"),
        (ProxyA(), (np.ones((2, 3)), np.ones((2, 3))), "torch.as_tensor"),
        (HDeltaH(), (torch.ones(2, 3), torch.ones(2, 3)), "to compare samples, use"),
        (HDeltaH(), ({0: 1, 1: 1}, {0: 1}), "add up to 1"),
        (HDeltaH(), ({0: 2, 1: -1}, {0: 1}), "at least 0"),
        (HDeltaH(), ({0: 1}, {1: 1}, []), "class is empty"),
        (HDeltaH(), ({0: 1}, {1: 1}, [{0: 0}, {0: 1}]), "no value at 1"),
        (HDeltaH(), ({"cat": 1}, {"dog": 1}), "pass `hypotheses"),
        (GeneratorDiscrepancy(), ({0: 1}, {1: 1}), "same inputs"),
        (GeneratorDiscrepancy(), (abs, abs), "a table from inputs"),
    ],
)
def test_bad_input_is_refused_with_its_cause(discrepancy, arguments, message):
    with pytest.raises(UserError, match=message):
        discrepancy(*arguments)
