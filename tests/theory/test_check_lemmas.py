"""Lemmas 1 to 3 in one call, and the discrepancies under a loss of one's own."""

import math

import pytest
import torch

from ouda_core import UserError
from ouda_core.testing import check_lemmas
from ouda_plugins.discrepancies.generator import GeneratorDiscrepancy
from ouda_plugins.discrepancies.h_delta_h import HDeltaH


def squared(a, b):
    return (a - b) ** 2


def report(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        check_lemmas(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "loss", [lambda a, b: a != b, lambda a, b: 0.1 * abs(a - b), lambda a, b: max(a - b, 0)]
)
def test_a_loss_with_the_triangle_inequality_passes(loss, examples):
    check_lemmas(loss=loss, distance=HDeltaH(loss=loss), examples=examples)


def test_squared_loss_fails_lemma_1_alone_on_one_point(examples):
    lines = [line.strip() for line in report(loss=squared, examples=examples).splitlines()]
    assert lines[0] == "Lemma 1 fails: ε(a, c) ≤ ε(a, b) + ε(b, c)"
    assert lines[1:5] == ["P = {0: 1}", "a = {0: 0}", "b = {0: 1}", "c = {0: 2}"]
    assert lines[5:-1] == ["ε(a, c) = 4", "ε(a, b) = 1", "ε(b, c) = 1"]


def test_the_verdict_depends_on_the_class():
    check_lemmas(squared, [lambda z, cut=cut: int(z > cut) for cut in range(3)], examples=5)
    assert "P = {'b': 1}" in report(squared, [{"a": 0, "b": each} for each in range(3)], examples=1)
    soft = [lambda z, slope=slope: torch.tensor([slope * z, 0.0]).softmax(0) for slope in (-1, 0, 1)]
    check_lemmas(lambda p, q: (p - q).abs().sum(), soft, points=[0.5, 2.0], examples=5)
    assert "Lemma 1" in report(lambda p, q: (p * (p / q).log()).sum(), soft, points=[2.0], examples=1)


def test_a_distance_of_ones_own_can_fail_lemmas_2_and_3():
    def means(p, q, hypotheses):
        return squared(*(sum(z * mass for z, mass in each.items()) for each in (p, q)))

    text = report(lambda a, b: a != b, distance=means)
    assert [part[:7] for part in text.split("\n\n")] == ["Lemma 2", "Lemma 3"]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("squared",), {}, "must be a function"),
        ((squared, []), {}, "nothing to check"),
        ((squared, [{0: 1}, {1: 1}]), {}, "no answer at 0"),
        ((lambda a, b: math.log(a),), {}, r"loss\(0, 0\) fails with ValueError"),
        ((lambda a, b: math.nan,), {}, "is nan"),
        ((squared,), {"answers": range(101)}, "over 1,000,000 triples"),
    ],
)
def test_what_cannot_be_checked_is_refused(arguments, options, message):
    with pytest.raises(UserError, match=message):
        check_lemmas(*arguments, **options)


def test_a_callable_loss_counts_in_both_directions_and_between_equal_answers():
    hypotheses = [lambda z: 0, lambda z: z]
    for some in (hypotheses, hypotheses[::-1]):
        assert HDeltaH(loss=lambda a, b: max(a - b, 0))({0: 1}, {3: 1}, some) == 6
    assert HDeltaH(loss=lambda a, b: a * b)({0: 1}, {3: 1}, hypotheses[1:]) == 18
    assert GeneratorDiscrepancy(loss=squared)({"x": 1}, {"x": 3}, hypotheses) == 16
