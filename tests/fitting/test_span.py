"""Source training in the span of the samples, against training on all columns."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Adapter, Model
from ouda_core.fitting import training
from ouda_core.fitting.span import within_span
from ouda_core.support.rows import held

WIDTH = 130


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_the_fitted_weights_are_those_of_plain_training(optimizer, tmp_path, monkeypatch):
    random, labels = np.random.default_rng(0), np.arange(45) % 3
    vectors = np.eye(3, WIDTH)[labels] + random.random((45, WIDTH))
    vectors[-3:] = vectors[:3]  # Repeated samples span less than their number.
    np.savez(tmp_path / "source.npz", x=vectors, y=labels)
    backbone = {"iterations": 40, "bottleneck": 8, "weight_decay": 0.1, "optimizer": optimizer}
    config = {"source": str(tmp_path / "source.npz"), "backbone": backbone, "cache": False, "device": "cpu"}
    fast = Adapter.fit(config).export()
    monkeypatch.setattr(training, "within_span", lambda model, samples: nullcontext(samples))
    torch.testing.assert_close(fast, Adapter.fit(config).export(), rtol=1e-4, atol=1e-5)


def square():
    return nn.Linear(WIDTH, WIDTH)


@pytest.mark.parametrize(
    ("layers", "shape", "columns"),
    [
        (lambda: [nn.Sequential(square(), nn.ReLU())], (65, WIDTH), 66),
        (lambda: [square()], (66, WIDTH), WIDTH),
        (lambda: [square()], (5, 2, WIDTH), WIDTH),
        (lambda: [nn.ReLU(), square()], (5, WIDTH), WIDTH),
        (lambda: [square()] * 2, (5, WIDTH), WIDTH),
        (lambda: [square().requires_grad_(False)], (5, WIDTH), WIDTH),
        (lambda: [nn.utils.spectral_norm(square())], (5, WIDTH), WIDTH),
        (lambda: [nn.utils.parametrizations.weight_norm(square())], (5, WIDTH), WIDTH),
    ],
)
def test_only_a_plain_first_layer_with_few_samples_is_narrowed(layers, shape, columns):
    model = Model(nn.Sequential(*layers()), square(), classes=WIDTH, width=WIDTH, device=torch.device("cpu"))
    with torch.no_grad(), within_span(model, held(torch.ones(shape))) as samples:
        assert samples.take(np.arange(2)).shape[-1] == columns
