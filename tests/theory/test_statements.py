"""The SFD paper's statements, in exact arithmetic on finite instances."""

from fractions import Fraction
from itertools import product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ouda_core.testing import distributions, generators, hypothesis_classes
from ouda_plugins.discrepancies.finite import LOSSES, disagreement, pushforward
from ouda_plugins.discrepancies.generator import GeneratorDiscrepancy
from ouda_plugins.discrepancies.h_delta_h import HDeltaH

theory = settings.get_profile("theory")
each_loss = pytest.mark.parametrize("loss", LOSSES)

POINTS = range(3)
ANSWERS = (0, 1, Fraction(1, 3), 3)
DISTRIBUTION = distributions(POINTS)
GENERATOR = generators(POINTS, POINTS)
LABELLING = generators(POINTS, ANSWERS)
# With one hypothesis every distance is 0, so most of the search should go to larger classes.
CLASS = st.builds(lambda one, more: [one, *more], LABELLING, hypothesis_classes(POINTS, ANSWERS, max_size=3))
DOMAIN = st.tuples(DISTRIBUTION, LABELLING)

ZERO, STEP = {0: 0, 1: 0}, {0: 0, 1: 1}


def squared(a, b):
    return (a - b) ** 2


def error(domain, h, g, loss):
    distribution, labelling = domain
    return disagreement(distribution, lambda x: h[g[x]], labelling, LOSSES[loss])


def shared_error(source, target, hypotheses, g, loss):
    return min(error(source, h, g, loss) + error(target, h, g, loss) for h in hypotheses)


def half_domain_discrepancy(source, target, hypotheses, g, loss):
    return Fraction(HDeltaH(loss=loss)(pushforward(source[0], g), pushforward(target[0], g), hypotheses), 2)


@each_loss
@theory
@given(DISTRIBUTION, LABELLING, LABELLING, LABELLING)
def test_lemma_1(loss, p, h1, h2, h3):
    loss = LOSSES[loss]
    assert disagreement(p, h1, h2, loss) <= disagreement(p, h1, h3, loss) + disagreement(p, h3, h2, loss)


def test_lemma_1_fails_under_squared_loss():
    p, low, middle, high = {0: 1}, {0: -1}, {0: 0}, {0: 1}
    assert disagreement(p, low, high, squared) == 4
    assert disagreement(p, low, middle, squared) + disagreement(p, middle, high, squared) == 2


@each_loss
@theory
@given(DISTRIBUTION, DISTRIBUTION, CLASS)
def test_definition_1(loss, p, q, hypotheses):
    differ = {"zero-one": lambda a, b: a != b, "absolute": lambda a, b: max(a, b) - min(a, b)}[loss]
    supremum = max(
        abs(sum((p.get(z, 0) - q.get(z, 0)) * differ(h1[z], h2[z]) for z in POINTS))
        for h1, h2 in product(hypotheses, repeat=2)
    )
    distance = HDeltaH(loss=loss)(p, q, hypotheses)
    assert isinstance(distance, Fraction | int)
    assert distance == 2 * supremum


@theory
@given(DISTRIBUTION, DISTRIBUTION)
def test_with_every_binary_hypothesis_it_is_twice_the_total_variation(p, q):
    everything = [dict(enumerate(answers)) for answers in product((0, 1), repeat=len(POINTS))]
    assert HDeltaH()(p, q, everything) == sum(abs(p.get(z, 0) - q.get(z, 0)) for z in POINTS)


@theory
@given(distributions(range(5)), distributions(range(5)))
def test_the_default_class_is_every_threshold(p, q):
    cuts = [lambda z, t=t: int(z > t / 2) for t in range(-2, 11)]
    assert HDeltaH()(p, q) == HDeltaH()(p, q, cuts)


@each_loss
@theory
@given(GENERATOR, GENERATOR, CLASS, DISTRIBUTION)
def test_definition_2(loss, g1, g2, hypotheses, p):
    def under(distribution):
        return HDeltaH(loss=loss)(pushforward(distribution, g1), pushforward(distribution, g2), hypotheses)

    supremum = GeneratorDiscrepancy(loss=loss)(g1, g2, iter(hypotheses))
    assert under(p) <= supremum
    assert supremum in [under({x: 1}) for x in POINTS]
    assert loss != "zero-one" or supremum in (0, 2)


@each_loss
@theory
@given(DISTRIBUTION, DISTRIBUTION, DISTRIBUTION, CLASS)
def test_lemma_2(loss, p1, p2, p3, hypotheses):
    d = HDeltaH(loss=loss)
    assert d(p1, p2, hypotheses) <= d(p1, p3, hypotheses) + d(p3, p2, hypotheses)


@each_loss
@theory
@given(GENERATOR, GENERATOR, GENERATOR, CLASS)
def test_lemma_3(loss, g1, g2, g3, hypotheses):
    d = GeneratorDiscrepancy(loss=loss)
    assert d(g1, g2, hypotheses) <= d(g1, g3, hypotheses) + d(g3, g2, hypotheses)


@each_loss
@theory
@given(GENERATOR, st.lists(GENERATOR, min_size=1, max_size=4), CLASS)
def test_equation_17(loss, g0, history, hypotheses):
    d, latest = GeneratorDiscrepancy(loss=loss), history[-1]
    bound = len(history) * d(latest, g0, hypotheses) + sum(d(g, g0, hypotheses) for g in history)
    assert sum(d(latest, g, hypotheses) for g in history) <= bound


@each_loss
@theory
@given(DOMAIN, DOMAIN, GENERATOR, CLASS)
# The bound is tight on these: the first needs all of the discrepancy, the second all of the shared error.
@example(({0: 1}, ZERO), ({1: 1}, ZERO), STEP, [ZERO, STEP])
@example(({1: 1}, ZERO), ({1: 1}, STEP), STEP, [ZERO])
def test_theorem_1(loss, source, target, g, hypotheses):
    rest = half_domain_discrepancy(source, target, hypotheses, g, loss)
    rest += shared_error(source, target, hypotheses, g, loss)
    for h in hypotheses:
        assert error(target, h, g, loss) <= error(source, h, g, loss) + rest


def theorem_2(source, steps, hypotheses, h, loss):
    """The error on all the targets so far, and the four terms that bound it."""
    latest = steps[-1][1]
    return sum(error(target, h, latest, loss) for target, _ in steps), {
        "source": len(steps) * error(source, h, latest, loss),
        "domain": sum(half_domain_discrepancy(source, target, hypotheses, g, loss) for target, g in steps),
        "generator": sum(GeneratorDiscrepancy(loss=loss)(latest, g, hypotheses) for _, g in steps),
        "shared": sum(shared_error(source, target, hypotheses, latest, loss) for target, _ in steps),
    }


@each_loss
@theory
@given(DOMAIN, st.lists(st.tuples(DOMAIN, GENERATOR), min_size=1, max_size=3), CLASS)
def test_theorem_2(loss, source, steps, hypotheses):
    for h in hypotheses:
        total_error, terms = theorem_2(source, steps, hypotheses, h, loss)
        assert total_error <= sum(terms.values())


@each_loss
def test_theorem_2_fails_without_the_generator_discrepancy(loss):
    # The first generator aligns the first target with the source, and the second forgets to.
    source, forgotten = ({0: 1}, ZERO), ({1: 1}, ZERO)
    total_error, terms = theorem_2(source, [(forgotten, ZERO), (source, STEP)], [ZERO, STEP], STEP, loss)
    assert total_error == 1
    assert terms == {"source": 0, "domain": 0, "generator": 2, "shared": 0}


def distillation(p, g0, history, loss):
    """The distance to all earlier generators (Eq. 6), and what Eq. 7 and Eq. 8 bound it by."""
    *earlier, latest = history
    delta = sum(disagreement(p, g, g0, loss) for g in earlier)
    bound = len(earlier) * disagreement(p, latest, g0, loss) + delta
    return sum(disagreement(p, latest, g, loss) for g in earlier), bound


FEATURES = generators(POINTS, range(-3, 4))
HISTORY = st.lists(FEATURES, min_size=2, max_size=4)


@each_loss
@theory
@given(DISTRIBUTION, FEATURES, HISTORY)
def test_equation_7(loss, p, g0, history):
    total, bound = distillation(p, g0, history, LOSSES[loss])
    assert total <= bound


def test_equation_8_is_false():
    assert distillation({0: 1}, {0: 0}, [{0: -1}, {0: 1}], squared) == (4, 2)


@theory
@given(DISTRIBUTION, FEATURES, HISTORY)
def test_equation_8_holds_with_both_terms_doubled(p, g0, history):
    total, bound = distillation(p, g0, history, squared)
    assert total <= 2 * bound
