"""The three modes of `method.statistics`, on a layer whose source statistics are mean 0 and variance 1."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Adapter
from ouda_core.engine.statistics import Statistics

# Mean 3, variance 4.
BATCH = torch.tensor([1.0, 5] * 4)[:, None]


@pytest.fixture
def layer():
    return nn.BatchNorm1d(1, eps=1e-12, affine=False).eval()


def normalised(layer, mode, batch, *, track):
    """The horizon gives the batch a share of one half."""
    with Statistics([layer], mode, len(batch) / math.log(2)).of_target(len(batch), track=track):
        return layer(batch).flatten().tolist()


def stored(layer):
    return layer.running_mean.item(), layer.running_var.item()


def test_batch_uses_its_own_moments(layer):
    assert normalised(layer, "batch", BATCH, track=False) == pytest.approx([-1, 1] * 4)
    assert stored(layer) == (0, 1)
    assert normalised(layer, "batch", BATCH, track=True) == pytest.approx([-1, 1] * 4)
    assert stored(layer) == pytest.approx((1.5, (1 + 32 / 7) / 2))
    assert not layer.training


def test_running_uses_the_moments_of_the_mixture(layer):
    assert normalised(layer, "running", BATCH, track=False) == pytest.approx([1, 5] * 4)
    variance = (1 + 4) / 2 + 1.5**2
    expected = [-0.5 / variance**0.5, 3.5 / variance**0.5] * 4
    assert normalised(layer, "running", BATCH, track=True) == pytest.approx(expected)
    assert stored(layer) == pytest.approx((1.5, variance))


@pytest.mark.parametrize("mode", ["batch", "running"])
def test_a_batch_of_one_joins_the_running_estimate(layer, mode):
    assert normalised(layer, mode, torch.tensor([[4.0]]), track=True) == pytest.approx([2 / 4.5**0.5])
    assert stored(layer) == pytest.approx((2, 1 / 2 + 2**2))


def test_a_source_batch_brings_its_own_moments_and_leaves_no_trace(layer):
    with Statistics([layer], "running", 10).of_source(len(BATCH)):
        assert layer(BATCH).flatten().tolist() == pytest.approx([-1, 1] * 4)
    assert stored(layer) == (0, 1)


@pytest.mark.parametrize("size", [1, 8])
@pytest.mark.parametrize("iterations", [0, 3])
@pytest.mark.parametrize("mode", ["source", "batch", "running"])
def test_a_step_counts_its_batch_once(vectors, mode, iterations, size):
    method = {"name": "mcc", "iterations": iterations, "statistics": mode, "statistics_horizon": 10}
    adapter = Adapter.fit(vectors | {"method": method})
    batch, network = torch.tensor(np.load(vectors["target"])["x"][:size]), adapter._session.engine.network
    linear, norm = network.bottleneck[:2]
    share = 0 if mode == "source" else 1 - math.exp(-size / 10)
    expected = (1 - share) * norm.running_mean + share * linear(network.body(batch)).mean(0)
    adapter.step(batch)
    torch.testing.assert_close(norm.running_mean, expected)
