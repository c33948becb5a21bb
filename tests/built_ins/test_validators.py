"""Each score on candidates whose value can be worked out by hand."""

import math

import numpy as np
import pytest

from ouda_core import Candidate
from ouda_core.registry.catalogue import Registry

EVEN, LOPSIDED, COLLAPSED = (np.eye(2)[classes] for classes in ([0, 0, 0, 1, 1, 1], [0] * 5 + [1], [0] * 6))
UNSURE = np.tile([0.4, 0.6], (6, 1))


def scores(name, *answers, features=None):
    candidates = [
        Candidate(probabilities=each, features=each if features is None else features, adapted=True)
        for each in answers
    ]
    return Registry().load("validator", name)().scores(candidates)


@pytest.mark.parametrize(
    ("name", "answers", "expected"),
    [
        ("agreement", (EVEN, LOPSIDED, COLLAPSED), (4 / 6, 1, 5 / 6)),
        ("agreement", (COLLAPSED, UNSURE, UNSURE), (1, 0, 0)),  # Probabilities are averaged, and not votes.
        ("entropy", (EVEN, UNSURE), (0, 0.4 * math.log(0.4) + 0.6 * math.log(0.6))),
        ("nuclear-norm", (EVEN, COLLAPSED), (1, 0.5**0.5)),
        ("snd", (EVEN, COLLAPSED), (math.log(2), math.log(5))),
    ],
)
def test_the_values(name, answers, expected):
    assert scores(name, *answers) == pytest.approx(expected, abs=1e-6)


def test_class_ami_is_1_where_the_answers_follow_the_clusters_and_0_for_a_collapse():
    even, lopsided, collapsed = scores("class-ami", EVEN, LOPSIDED, COLLAPSED, features=EVEN)
    assert (even, collapsed) == (1, 0)
    assert lopsided < 0.1


def voted(source, *others):
    """Two groups of six samples, which the source model's features keep apart."""
    features = np.repeat(np.eye(2), 6, axis=0)
    candidates = [
        Candidate(probabilities=np.eye(2)[list(map(int, answers))], features=features, adapted=bool(place))
        for place, answers in enumerate([source, *others])
    ]
    return Registry().load("validator", "vote")().scores(candidates)


def test_the_vote_sides_with_an_answer_that_the_neighbours_share():
    assert voted("000001111111", "000000111111") == pytest.approx([11 / 12, 1])


def test_a_grid_that_mostly_does_harm_does_not_outvote_the_source_model():
    assert voted("000000111111", *["000000000001"] * 9)[:2] == pytest.approx([1, 7 / 12])
