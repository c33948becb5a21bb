"""`feedback`, against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression
from torch import nn

from ouda_core import Adapter
from ouda_plugins.memories.parts.recalibration import recalibration


@pytest.fixture
def undecided():
    """Answers a half for each of two classes, whatever it gets."""
    module = nn.Sequential(nn.Linear(2, 2))
    nn.init.zeros_(module[0].weight), nn.init.zeros_(module[0].bias)
    return Adapter.wrap(module, method={"memories": ["feedback"], "source_free": True})


def teach(adapter, name, label, offset=0.0):
    adapter.step(torch.ones(1, 2) + offset, ids=[name])
    adapter.learn([name], [label])
    return adapter.predict(torch.tensor([[1.0, 1.0], [50.0, 50.0]]) + offset)[:, 0].tolist()


@pytest.mark.parametrize("offset", [0.0, 1234567.0])
def test_a_correction_is_used_once_it_has_helped_and_only_nearby(undecided, offset):
    assert teach(undecided, "a", 0, offset) == [0.5, 0.5]
    fade = math.exp(-1 / 200)
    offered = fade * 0.5 / 1.3
    strength = 2 * offered * 0.5 / (2 * offered**2 + 1)
    correction = (fade + fade**2) * 0.5 / (1.3 + fade)
    assert teach(undecided, "b", 0, offset) == pytest.approx([0.5 + strength * correction, 0.5])


def test_a_correction_that_has_misled_is_not_used(undecided):
    teach(undecided, "a", 0)
    assert teach(undecided, "b", 1) == [0.5, 0.5]


def test_once_it_is_full_the_latest_labels_replace_the_oldest(undecided):
    for name in range(2):
        teach(undecided, name, 0)
    for start in range(10, 410, 100):
        # Spread out, so that the kernel's width is theirs, and far from the first two.
        points = torch.linspace(49, 51, 100)[:, None].repeat(1, 2)
        undecided.step(points, ids=range(start, start + 100))
        undecided.learn(range(start, start + 100), [int(start > 200)] * 100)
    forgotten, unseen, latest = undecided.predict(torch.tensor([[1.0] * 2, [-99] * 2, [50] * 2]))[
        :, 0
    ].tolist()
    assert forgotten == unseen
    assert latest < 0.45


def test_labels_mend_probabilities_that_are_too_low_everywhere(undecided):
    random = np.random.default_rng(0)
    undecided.step(random.normal(size=(200, 2)), ids=range(200))
    labels = random.random(200) < 0.2
    undecided.learn(range(200), labels.astype(int))
    assert undecided.predict(torch.full((1, 2), 50.0))[0, 1] == pytest.approx(labels.mean(), abs=0.01)


def test_the_slope_and_intercept_are_those_of_a_logistic_regression():
    random = np.random.default_rng(0)
    odds = random.normal(0, 3, 4000)
    labels = (random.random(4000) < expit(odds / 2 + 1)).astype(int)
    slope, first, second = recalibration(log_expit(np.c_[-odds, odds]), labels)
    fitted = LogisticRegression(C=1e6).fit(odds[:, None], labels)
    assert (slope, second - first) == pytest.approx((fitted.coef_[0, 0], fitted.intercept_[0]), abs=0.01)


def test_neither_chance_nor_a_few_runs_of_labels_recalibrate():
    logs = np.full((200, 4), math.log(1 / 4))
    runs = np.repeat([0, 1], 100)
    assert recalibration(logs, np.random.default_rng(0).integers(4, size=200)) is None
    assert recalibration(logs, runs) is None
    assert recalibration(logs, np.random.default_rng(0).permutation(runs)) is not None
