"""`feedback`, against values worked out by hand."""

import math

import pytest
import torch
from torch import nn

from ouda_core import Adapter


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
