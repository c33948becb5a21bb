"""The aligners' losses against values worked out by hand or in NumPy."""

import math

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from torch import nn

from ouda_core import Embedded, Model, Reference
from ouda_plugins.aligners.cdan import Cdan
from ouda_plugins.aligners.dann import Dann
from ouda_plugins.aligners.mcc import Mcc

WIDTH, CLASSES = 4, 3


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def embedded(logits, features=None):
    return Embedded(trunk=features, features=features, logits=logits)


def batches():
    """Of unequal sizes, so that a mean over both together would differ."""
    target = embedded(torch.randn(3, CLASSES, requires_grad=True), torch.randn(3, WIDTH, requires_grad=True))
    reference = Reference(
        features=torch.randn(5, WIDTH, requires_grad=True),
        logits=torch.randn(5, CLASSES, requires_grad=True),
        labels=torch.zeros(5, dtype=torch.long),
    )
    return target, reference


def ready(kind, **options):
    aligner = kind(hidden=6, dropout=0, **options)
    head = nn.Linear(WIDTH, CLASSES)
    aligner.setup(Model(nn.Identity(), head, classes=CLASSES, width=WIDTH, device=torch.device("cpu")))
    return aligner


def numbers(tensor):
    return tensor.detach().double().numpy()


def domain_loss(aligner, reference_inputs, target_inputs):
    first, first_bias, second, second_bias, last, last_bias = map(numbers, aligner.discriminator.parameters())

    def is_reference(inputs):
        hidden = np.maximum(np.maximum(inputs @ first.T + first_bias, 0) @ second.T + second_bias, 0)
        return expit(hidden @ last.T + last_bias)

    return (
        -(np.log(is_reference(reference_inputs)).mean() + np.log(1 - is_reference(target_inputs)).mean()) / 2
    )


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        # Equal weights; the confusion matrix is [[10, 6], [6, 10]] / 16.
        ([[0.75, 0.25], [0.25, 0.75]], 0.375),
        ([[1, 1e-30], [1e-30, 1]], 0),
        # Weights 2 and 1.5; the matrix is [[19, 3], [3, 3]] / 8.
        ([[1, 1e-30], [0.5, 0.5]], (3 / 22 + 1 / 2) / 2),
    ],
)
def test_mcc_by_hand(probabilities, expected):
    loss = Mcc(temperature=2).loss(embedded(2 * torch.tensor(probabilities).log()), None)
    assert loss.item() == pytest.approx(expected, abs=1e-6)


def test_mcc_against_the_formula():
    logits = 3 * torch.randn(7, 4)
    probabilities = softmax(numbers(logits) / 2.5, axis=1)
    weights = 1 + np.exp((probabilities * np.log(probabilities)).sum(1))
    confusion = probabilities.T @ np.diag(7 * weights / weights.sum()) @ probabilities
    confusion /= confusion.sum(1, keepdims=True)
    expected = (confusion.sum() - confusion.trace()) / 4
    assert Mcc(temperature=2.5).loss(embedded(logits), None).item() == pytest.approx(expected, rel=1e-5)


def test_mcc_is_constant_on_one_sample():
    logits = torch.randn(1, 4, requires_grad=True)
    loss = Mcc().loss(embedded(logits), None)
    loss.backward()
    assert loss.item() == pytest.approx(0.75)
    assert logits.grad.abs().max() < 1e-6


def test_dann():
    aligner, (target, reference) = ready(Dann), batches()
    expected = domain_loss(aligner, numbers(reference.features), numbers(target.features))
    assert aligner.loss(target, reference).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("randomised", [False, True])
def test_cdan(randomised):
    aligner = ready(Cdan, largest_product=WIDTH * CLASSES - randomised, map_width=9)
    target, reference = batches()

    def joint(batch):
        features, probabilities = numbers(batch.features), softmax(numbers(batch.logits), axis=1)
        if randomised:
            return (
                (features @ numbers(aligner.feature_map)) * (probabilities @ numbers(aligner.class_map)) / 3
            )
        return np.array([np.kron(*pair) for pair in zip(probabilities, features, strict=True)])

    loss = aligner.loss(target, reference)
    assert loss.item() == pytest.approx(domain_loss(aligner, joint(reference), joint(target)), rel=1e-5)
    loss.backward()
    assert target.logits.grad is None
    assert reference.logits.grad is None


@pytest.mark.parametrize("kind", [Dann, Cdan])
@pytest.mark.parametrize("ramp", [0, 20])
def test_the_features_ascend_along_a_ramp_while_the_discriminator_descends(kind, ramp):
    aligner, (target, reference) = ready(kind, ramp=ramp), batches()
    leaves = [target.features, reference.features, *aligner.parameters()]
    on_reference, on_target = (
        aligner.discriminator(aligner.discriminator_input(batch.features, batch.logits)).sigmoid()
        for batch in (reference, target)
    )
    plain = torch.autograd.grad(-(on_reference.log().mean() + (1 - on_target).log().mean()) / 2, leaves)
    assert plain[0].abs().max() > 1e-4
    for iteration in (1, 2, 3):
        strength = 2 / (1 + math.exp(-10 * iteration / ramp)) - 1 if ramp else 1
        expected = [-strength * plain[0], -strength * plain[1], *plain[2:]]
        found = torch.autograd.grad(aligner.loss(target, reference), leaves)
        torch.testing.assert_close(list(found), expected, rtol=1e-4, atol=1e-7)
