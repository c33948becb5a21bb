"""The aligners that minimise a discrepancy."""

import math

import ot
import pytest
import torch

from ouda_core import Embedded, Reference
from ouda_plugins.aligners.sinkhorn import Sinkhorn
from ouda_plugins.aligners.swd import Swd

each_aligner = pytest.mark.parametrize(
    "aligner", [Swd(), Swd(solver="geomloss", projections=8), Sinkhorn()], ids=repr
)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def loss(aligner, target, reference):
    return aligner.loss(
        Embedded(trunk=target, features=target, logits=target),
        Reference(features=reference, logits=reference, labels=torch.zeros(len(reference), dtype=torch.long)),
    )


@pytest.mark.parametrize("rows", [(12, 12), (12, 7), (1, 7)], ids=str)
def test_swd_is_pot_s_value_over_fresh_directions_from_the_global_generator(rows):
    target, reference = torch.randn(rows[0], 5), torch.randn(rows[1], 5) + 1
    state = torch.get_rng_state()
    values = [loss(Swd(weight=7), target, reference).item() for _ in range(2)]
    torch.set_rng_state(state)
    for value in values:
        drawn = torch.randn(100, 5).double()
        directions = (drawn / drawn.norm(dim=1, keepdim=True)).T
        expected = ot.sliced_wasserstein_distance(target.double(), reference.double(), projections=directions)
        assert value == pytest.approx(expected.item() ** 2, rel=1e-5)
    assert values[0] != values[1]


def test_sinkhorn_is_near_the_transport_cost_per_column():
    target, reference = torch.randn(12, 5), torch.randn(7, 5) + 1
    exact = ot.emd2([], [], ot.dist(target.double().numpy(), reference.double().numpy()))
    assert loss(Sinkhorn(weight=7), target, reference).item() == pytest.approx(exact / 5, rel=0.03)


@pytest.mark.parametrize("rows", [(6, 6), (6, 4)], ids=str)
def test_sorting_never_reads_a_value_on_the_host(rows):
    # A meta tensor has no values, so anything that would wait for the device raises.
    target, reference = (torch.empty(count, 3, device="meta", requires_grad=True) for count in rows)
    loss(Swd(), target, reference).backward()
    assert target.grad.shape == target.shape


@each_aligner
@pytest.mark.parametrize("rows", [(8, 8), (8, 5), (1, 5), (1, 1)], ids=str)
def test_a_step_on_either_side_lowers_the_loss(aligner, rows):
    sides = [torch.randn(rows[0], 3).requires_grad_(), (torch.randn(rows[1], 3) + 2).requires_grad_()]

    def measured(target, reference):
        torch.manual_seed(1)
        return loss(aligner, target, reference)

    before = measured(*sides)
    before.backward()
    assert measured(sides[0] - 0.3 * sides[0].grad, sides[1]) < before
    assert measured(sides[0], sides[1] - 0.3 * sides[1].grad) < before


@each_aligner
def test_identical_points_cost_nothing(aligner):
    target = torch.full((4, 3), 2.0, requires_grad=True)
    value = loss(aligner, target, torch.full((3, 3), 2.0))
    value.backward()
    assert value == 0
    assert not target.grad.any()


@each_aligner
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 3e38])
@pytest.mark.parametrize("side", [0, 1])
def test_features_that_blow_up_give_a_loss_that_is_not_finite(aligner, bad, side):
    sides = [torch.randn(4, 3), torch.randn(3, 3)]
    sides[side][1, 2] = bad
    value = loss(aligner, *(each.requires_grad_() for each in sides))
    value.backward()
    assert not value.isfinite()
