"""Every registered discrepancy obeys what it claims, and the built-ins claim no less than is true."""

import math

import pytest
import torch

from ouda_core.registry.catalogue import Registry
from ouda_core.testing import check_metric

REGISTRY = Registry()
VARIANTS = [
    ("h-delta-h", {"loss": "absolute"}),
    ("generator", {"loss": "absolute"}),
    ("swd", {"squared": True}),
    ("swd", {"seed": None}),
    ("swd", {"solver": "geomloss", "projections": 3}),
    ("mmd", {"bandwidth": 2.0}),
    ("mmd", {"bandwidth": 2.0, "form": "squared"}),
    ("mmd", {"form": "unbiased"}),
]


def build(name, **options):
    return REGISTRY.load("discrepancy", name)(**options)


DEFAULTS = [build(name) for name in REGISTRY.names("discrepancy")]
CONFIGURED = DEFAULTS + [build(name, **options) for name, options in VARIANTS]
CLAIMS = [(discrepancy, axiom) for discrepancy in CONFIGURED for axiom in sorted(discrepancy.axioms)]
ON_SAMPLES = [discrepancy for discrepancy in CONFIGURED if discrepancy.compares == "samples"]


def features(rows, seed, width=256):
    return torch.randn(rows, width, generator=torch.Generator().manual_seed(seed))


def tensors(*samples):
    return [torch.tensor(sample, dtype=torch.float32).reshape(len(sample), -1) for sample in samples]


@pytest.mark.parametrize(("discrepancy", "axiom"), CLAIMS, ids=str)
def test_claimed_axiom_holds(discrepancy, axiom, examples):
    check_metric(discrepancy, axiom, examples=examples)


@pytest.mark.parametrize(
    ("discrepancy", "axiom"),
    [
        (build("swd", seed=None), "symmetry"),
        (build("swd", seed=None), "permutation"),
        (build("mmd", form="unbiased"), "non-negativity"),
        (build("mmd", form="unbiased"), "identity"),
    ],
    ids=str,
)
def test_an_axiom_that_an_option_gives_up_is_really_broken(discrepancy, axiom):
    assert axiom not in discrepancy.axioms
    with pytest.raises(AssertionError, match=f"breaks `{axiom}`"):
        check_metric(discrepancy, axiom)


@pytest.mark.parametrize(
    ("discrepancy", "middle", "ends", "expected"),
    [
        (build("swd", squared=True), [0], ([-1], [1]), (4, 2)),
        (build("sinkhorn"), [0], ([-1], [1]), (4, 2)),
        (
            build("mmd", bandwidth=2.0, form="squared"),
            [0],
            ([-1], [1]),
            (2 - 2 * math.exp(-1 / 2), 4 - 4 * math.exp(-1 / 8)),
        ),
        (build("mmd"), [0, 3], ([0], [1]), (0.8870956, 0.8598394)),
    ],
    ids=lambda value: repr(value) if hasattr(value, "axioms") else "",
)
def test_pinned_break_of_the_triangle_inequality(discrepancy, middle, ends, expected):
    a, b, c = tensors(ends[0], middle, ends[1])
    direct, detour = float(discrepancy(a, c)), float(discrepancy(a, b) + discrepancy(b, c))
    assert "triangle" not in discrepancy.axioms
    assert direct > detour
    assert (direct, detour) == pytest.approx(expected, rel=1e-4)


def test_swd_with_fresh_projections_breaks_the_triangle_inequality():
    # With b = c, the inequality says that two draws for one pair agree, in whichever order they come.
    a, b = tensors([[0, 0]], [[0, 1]])
    fresh = build("swd", seed=None)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        detour, direct = sorted([fresh(a, b), fresh(a, b)])
        assert direct > detour + fresh(b, b) + 1e-3
    assert "triangle" not in fresh.axioms


def test_proxy_a_depends_on_the_order_of_the_rows():
    a, b, distance = features(12, 0, width=2), features(12, 1, width=2) + 1, build("proxy-a")
    assert len({distance(a.roll(shift, 0), b) for shift in range(6)}) > 1
    assert distance.axioms == {"non-negativity"}


@pytest.mark.parametrize("discrepancy", ON_SAMPLES, ids=repr)
@pytest.mark.parametrize("rows", [(1, 1), (36, 1), (2, 36), (90, 36)], ids=str)
def test_it_can_monitor_a_run(discrepancy, rows):
    reference, target = features(rows[0], 0), features(rows[1], 1) + 5
    before = reference.clone(), target.clone()
    with torch.no_grad():
        value = float(discrepancy(reference, target))
        assert not torch.is_grad_enabled()
    assert math.isnan(value) if min(rows) < discrepancy.min_rows else 0 < value < math.inf
    torch.testing.assert_close((reference, target), before, rtol=0, atol=0)


@pytest.mark.parametrize("discrepancy", [each for each in DEFAULTS if each.compares == "samples"], ids=repr)
def test_by_default_it_leaves_the_global_generator_alone(discrepancy):
    a, b, values = features(20, 0, width=4), features(15, 1, width=4) + 0.7, set()
    with torch.random.fork_rng(devices=[]):
        for seed in range(3):
            state = torch.manual_seed(seed).get_state()
            values.add(float(discrepancy(a, b)))
            assert torch.equal(torch.get_rng_state(), state)
    assert len(values) == 1


@pytest.mark.parametrize("discrepancy", ON_SAMPLES, ids=repr)
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_input_that_is_not_finite_gives_no_finite_distance(discrepancy, bad):
    a, b = features(4, 0, width=3), features(3, 1, width=3)
    a[2, 1] = bad
    assert not math.isfinite(discrepancy(a, b))
    assert not math.isfinite(discrepancy(b, a))
