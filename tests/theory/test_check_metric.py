"""The checks catch metrics that are broken on purpose, and pass those that only round."""

import importlib
import subprocess
import sys
from fractions import Fraction
from random import Random

import pytest
import torch
from hypothesis import given, settings

from ouda_core import Discrepancy, UserError
from ouda_core.testing import check_metric, distributions, generators, hypothesis_classes, samples

theory = settings.get_profile("theory")


def means(a, b):
    return (a.mean(0) - b.mean(0)).norm()


def squared_means(a, b):
    return means(a, b) ** 2


def expanded_means(a, b):
    """The same distance, by a formula whose terms cancel."""
    a, b = a.mean(0), b.mean(0)
    return (a.norm() ** 2 + b.norm() ** 2 - 2 * a @ b).abs().sqrt()


def report(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        check_metric(*arguments, **options)
    return str(caught.value)


BROKEN = {
    "non-negativity": lambda a, b: a.mean() - b.mean(),
    "symmetry": lambda a, b: torch.cdist(a, b).amin(1).max(),
    "identity": lambda a, b: torch.cdist(a, b).mean(),
    "triangle": squared_means,
    "permutation": lambda a, b: (a[0] - b[0]).norm(),
}


@pytest.mark.parametrize("axiom", BROKEN)
def test_each_check_catches_a_broken_metric_however_small_its_values(axiom):
    assert f"breaks `{axiom}`" in report(lambda a, b: 1e-9 * BROKEN[axiom](a, b), axiom)


@pytest.mark.parametrize(
    ("axiom", "metric"),
    [
        ("identity", lambda a, b: means(a, b) + 1e-3),
        ("symmetry", lambda a, b: means(a, b) * (1.001 if len(a) > len(b) else 1)),
        ("triangle", lambda a, b: means(a, b) ** 1.01),
    ],
)
def test_a_slight_break_is_not_taken_for_rounding(axiom, metric):
    assert f"breaks `{axiom}`" in report(metric, axiom)


@pytest.mark.parametrize(
    "metric",
    [
        lambda a, b: 1e9 * means(a, b),
        expanded_means,
        lambda a, b: expanded_means(a.float(), b.float()).item(),
    ],
    ids=["large", "cancelling", "cancelling in float32 only"],
)
def test_rounding_is_not_taken_for_a_break(metric, examples):
    check_metric(metric, examples=examples)


def test_the_counter_example_is_small_and_can_be_pasted():
    lines = report(squared_means, "triangle").splitlines()
    case = {"torch": torch}
    exec("\n".join(line.strip() for line in lines[1:4]), case)
    a, b, c = (case[name] for name in "abc")
    assert a.shape == b.shape == c.shape == (1, 1)
    assert squared_means(a, c) > squared_means(a, b) + squared_means(b, c)
    assert lines[4] == f"    d(a, c) = {squared_means(a, c):g}"
    assert "take its root" in lines[7]


def pasted(text):
    case = {"torch": torch}
    exec("\n".join(line.strip() for line in text.splitlines() if "torch.tensor" in line), case)
    return case


@pytest.mark.parametrize("limits", [{}, {"equal_sizes": True, "width": 2}], ids=str)
def test_a_fault_at_real_sizes_is_found_and_shrunk(limits):
    def first_rows(a, b):
        return means(a[:32], b[:32])

    case = pasted(report(first_rows, "permutation", examples=5, **limits))
    assert first_rows(case["a"], case["b"]) != first_rows(case["a2"], case["b2"])
    assert max(case["a"].shape, case["b"].shape) == (33, limits.get("width", 1))
    check_metric(first_rows, "permutation", examples=5, max_rows=32)


def test_a_root_that_rounds_below_zero_between_a_batch_and_its_shuffle_is_found():
    def energy(a, b):
        apart = [(x[:, None] - y[None]).norm(dim=2).mean() for x, y in ((a, b), (a, a), (b, b))]
        return (2 * apart[0] - apart[1] - apart[2]).sqrt() if len(a) > 5 else means(a, b)

    case = pasted(report(energy, "non-negativity", max_rows=36))
    assert energy(case["a"], case["b"]).isnan()
    assert case["a"].numel() < 50


def test_every_broken_axiom_is_named_and_no_other():
    headlines = [
        part.split("`")[1] for part in report(lambda a, b: a.mean() - b.mean(), examples=30).split("\n\n")
    ]
    assert headlines == ["non-negativity", "symmetry"]


@pytest.mark.parametrize("compares", ["distributions", "generators"])
def test_exact_values_get_no_tolerance(compares):
    class Lopsided(Discrepancy):
        axioms = frozenset({"symmetry"})

        def __call__(self, first, second):
            return 1 + Fraction(first.get(0, 0), 10**12)

    Lopsided.compares = compares
    assert report(Lopsided).startswith("Lopsided() breaks `symmetry`")


@pytest.mark.parametrize(
    ("metric", "message", "limits"),
    [
        (
            lambda a, b: (a.sort(0).values - b.sort(0).values).norm(),
            "raised RuntimeError",
            {"equal_sizes": True},
        ),
        (lambda a, b: means(a, b) + torch.tensor(0.0) / (len(a) - 1), "= nan", {"min_rows": 2}),
        (lambda a, b: means(a @ torch.eye(64), b @ torch.eye(64)), "raised RuntimeError", {"width": 64}),
    ],
)
def test_a_metric_with_limits_is_told_how_to_state_them(metric, message, limits):
    text = report(metric, ["non-negativity", "symmetry"])
    assert message in text
    assert f"`{next(iter(limits))}`" in text
    assert text.count("gives no distance") == 1
    check_metric(metric, ["symmetry", "permutation"], examples=10, **limits)


@pytest.mark.parametrize("metric", [lambda a, b: None, lambda a, b: torch.ones(2)])
def test_an_answer_that_is_no_number_is_named(metric):
    assert "Return one number" in report(metric)


def test_a_metric_may_overwrite_its_arguments():
    check_metric(lambda a, b: (a.add_(1).mean() - 1 - b.mean()).abs(), ["identity", "symmetry"], examples=10)


def test_a_metric_with_a_generator_of_its_own_still_gets_a_report():
    coin = Random(0)
    assert "breaks `identity`" in report(lambda a, b: float(coin.random() < 0.1), "identity")


def test_the_global_generator_neither_matters_nor_changes():
    reports = set()
    with torch.random.fork_rng(devices=[]):
        for seed in range(2):
            state = torch.manual_seed(seed).get_state()
            reports.add(report(lambda a, b: torch.rand(()), "identity"))
            assert torch.equal(torch.get_rng_state(), state)
    assert len(reports) == 1


class Modest(Discrepancy):
    def __call__(self, first, second):
        return 0


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((means, ["symmetric"]), {}, "did you mean `symmetry`"),
        ((means, []), {}, "no axiom to check"),
        ((Modest(),), {}, "no axiom to check"),
        (("swd",), {}, "must be a function"),
        ((means,), {"examples": 0}, "at least 1"),
        ((means,), {"min_rows": 0}, "at least 1"),
    ],
)
def test_a_check_that_could_not_fail_is_refused(arguments, options, message):
    with pytest.raises(UserError, match=message):
        check_metric(*arguments, **options)


@pytest.mark.slow
def test_a_script_gets_the_same_report_and_is_left_no_files(tmp_path):
    script = (
        "from ouda_core.testing import check_metric\n"
        "check_metric(lambda a, b: (a[0] - b[0]).norm(), 'permutation')\n"
    )
    command = [sys.executable, "-X", "utf8", "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.stderr.endswith(f"AssertionError: {report(BROKEN['permutation'], 'permutation')}\n")
    assert not list(tmp_path.iterdir())


def test_without_hypothesis_the_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    monkeypatch.delitem(sys.modules, "ouda_core.testing")
    with pytest.raises(ModuleNotFoundError, match="pip install hypothesis"):
        importlib.import_module("ouda_core.testing")


@theory
@given(samples(3, min_rows=2, max_rows=4, width=256, equal_sizes=True))
def test_samples_have_the_shape_asked_for(drawn):
    assert len(drawn) == 3
    assert {(each.shape, each.dtype) for each in drawn} in [
        {((rows, 256), torch.float32)} for rows in (2, 3, 4)
    ]


@theory
@given(distributions("xyz"), generators("xyz", [5, 6]), hypothesis_classes([5, 6], "ab", max_size=2))
def test_the_finite_strategies_fit_together(p, g, hypotheses):
    assert sum(p.values()) == 1
    assert all(isinstance(mass, Fraction) and mass > 0 for mass in p.values())
    assert len(hypotheses) in (1, 2)
    assert {h[g[x]] for h in hypotheses for x in p} <= {"a", "b"}
