"""sfd, ewc and gmm against independent values."""

import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Answer, Embedded, Model, Reference
from ouda_plugins.memories.ewc import Ewc
from ouda_plugins.memories.gmm import Gmm, fit_gaussian
from ouda_plugins.memories.sfd import Sfd


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def model_of(encoder, head):
    return Model(encoder, head, classes=head.out_features, width=head.in_features, device=torch.device("cpu"))


def reference(model, inputs, labels=None, rows=None):
    with torch.no_grad():
        batch = model.embed(inputs)
    labels = torch.zeros(len(inputs), dtype=torch.long) if labels is None else labels
    return Reference(features=batch.features, logits=batch.logits, labels=labels, trunk=inputs, rows=rows)


def test_sfd_is_the_mean_squared_move_of_the_same_samples():
    model, memory = model_of(nn.Identity(), nn.Linear(2, 2)), Sfd()
    source = torch.tensor([[0.0, 0], [1, 2], [3, 4]])
    memory.consolidate(model, [reference(model, source[:2]), reference(model, source[2:])])
    moved = reference(model, torch.tensor([[4.0, 4], [2, -3]]), rows=torch.tensor([2, 0]))
    assert memory.penalty(model, None, moved).item() == pytest.approx((1 + 0 + 4 + 9) / 4)


@pytest.fixture
def small_model():
    return model_of(nn.Sequential(nn.Linear(2, 2), nn.Tanh()), nn.Linear(2, 3))


def exact_fisher(model, inputs):
    """Each class's squared gradient, weighed by its probability and averaged over the samples."""
    total = 0
    for sample in inputs:
        for log_probability in model.embed(sample[None]).logits.log_softmax(1)[0]:
            gradients = torch.autograd.grad(log_probability, list(model.parameters()), retain_graph=True)
            total += log_probability.exp().item() * torch.cat([each.flatten() for each in gradients]) ** 2
    return total / len(inputs)


def test_the_fisher_is_the_expectation_over_the_models_own_labels(small_model):
    inputs, memory = torch.tensor([[1.0, -2], [-1.5, 0.5]]), Ewc(samples=2000)
    # Every true label is 0, so the empirical Fisher would be far off.
    memory.consolidate(small_model, [reference(small_model, inputs.repeat(500, 1))] * 2)
    torch.testing.assert_close(memory.fisher, exact_fisher(small_model, inputs), rtol=0.1, atol=0)


@pytest.fixture
def likeliest_draws(monkeypatch):
    monkeypatch.setattr(torch, "multinomial", lambda probabilities, _: probabilities.argmax(1, keepdim=True))


def fisher_at_the_likeliest_label(model, inputs):
    rows = [
        torch.autograd.grad(model.embed(sample[None]).logits.log_softmax(1).max(), list(model.parameters()))
        for sample in inputs
    ]
    return torch.stack([torch.cat([each.flatten() for each in row]) for row in rows]).square().mean(0)


@pytest.mark.usefixtures("likeliest_draws")
@pytest.mark.parametrize("online", [False, True])
def test_the_fisher_and_its_online_update_against_per_sample_autograd(small_model, online):
    model, memory = small_model, Ewc(online=online, decay=0.8)
    source, target = torch.randn(7, 2), torch.randn(4, 2)
    memory.consolidate(model, [reference(model, source[:5]), reference(model, source[5:])])
    fisher = fisher_at_the_likeliest_label(model, source)
    torch.testing.assert_close(memory.fisher, fisher)

    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.5
        batch = model.embed(target)
        answer = Answer(logits=batch.logits, received=batch.logits, moment="before", source_logits=None)
        memory.observe(model, batch, answer)
    mixed = 0.8 * fisher + 0.2 * fisher_at_the_likeliest_label(model, target)
    torch.testing.assert_close(memory.fisher, mixed if online else fisher)
    expected = 0 if online else fisher.sum().item() * 0.25 / 2
    assert memory.penalty(model, batch, None).item() == pytest.approx(expected, rel=1e-5)


def test_ewc_by_hand():
    """At zero weights both classes are even, so either label gives a weight the gradient ±x / 2."""
    model, memory = model_of(nn.Identity(), nn.Linear(2, 2)), Ewc()
    nn.init.zeros_(model.head.weight)
    nn.init.zeros_(model.head.bias).requires_grad_(False)
    memory.consolidate(model, [reference(model, torch.tensor([[2.0, 0], [4, 2]]))])
    assert memory.fisher.tolist() == [2.5, 0.5, 2.5, 0.5]
    model.head.weight.data = torch.tensor([[1.0, 2], [0, -4]])
    assert memory.penalty(model, None, None).item() == (2.5 * 1 + 0.5 * 4 + 0.5 * 16) / 2


def test_a_gaussians_moments():
    samples = torch.randn(20, 3) @ torch.randn(3, 3) + 1
    mean, covariance = fit_gaussian(samples, 0.25)
    plain = np.cov(samples.double().numpy().T, bias=True)
    np.testing.assert_allclose(mean, samples.double().numpy().mean(0))
    np.testing.assert_allclose(covariance, 0.75 * plain + 0.25 * plain.trace() / 3 * np.eye(3))


@pytest.fixture
def by_sign():
    """Class 1 has the probability sigmoid(first feature)."""
    head = nn.Linear(2, 2, bias=False).requires_grad_(False)
    head.weight.copy_(torch.tensor([[0.0, 0], [1, 0]]))
    return model_of(nn.Identity(), head)


def consolidated(model, features, labels, **options):
    memory = Gmm(**options)
    memory.consolidate(model, [reference(model, features, torch.tensor(labels))])
    return memory


def clouds(distance):
    """300 samples of class 0 and 100 of class 1."""
    noise = torch.randn(400, 2) @ torch.tensor([[1.0, 0.8], [0, 0.6]])
    return noise + torch.tensor([[-distance, 0]] * 300 + [[distance, 3]] * 100), [0] * 300 + [1] * 100


def test_the_pseudo_dataset_has_the_moments_of_the_rightly_classified_samples(by_sign):
    features, labels = clouds(10)
    wrong = torch.full((20, 2), -30.0)
    memory = consolidated(
        by_sign, torch.cat([features, wrong]), labels + [1] * 20, per_class=5000, shrinkage=1e-6
    )
    for drawn, real in zip(memory.pseudo_dataset, features.split(300), strict=True):
        torch.testing.assert_close(drawn.mean(0), real.mean(0), rtol=0, atol=0.06)
        torch.testing.assert_close(drawn.T.cov(), real.T.cov(correction=0), rtol=0, atol=0.08)


def target_of(labels):
    logits = nn.functional.one_hot(torch.tensor(labels), 2).float()
    return Embedded(trunk=logits, features=logits, logits=logits)


@pytest.mark.parametrize("confidence", [0.5, 0.9])
def test_only_draws_above_the_confidence_are_recalled(by_sign, confidence):
    memory = consolidated(by_sign, *clouds(1.0), confidence=confidence, draw="predicted")
    features, labels = memory.recall(by_sign, target_of([0, 1] * 500))
    least = by_sign.head(features).softmax(1)[range(1000), labels].min()
    assert confidence < least < confidence + 0.05


def test_draws_follow_the_predicted_classes(by_sign):
    memory = consolidated(by_sign, *clouds(10), draw="predicted")
    features, labels = memory.recall(by_sign, target_of([1, 1, 0, 1]))
    assert labels.tolist() == (features[:, 0] > 0).tolist() == [1, 1, 0, 1]


def test_draws_follow_the_sources_shares(by_sign):
    memory = consolidated(by_sign, *clouds(10), draw="source")
    features, labels = memory.recall(by_sign, target_of([1] * 4000))
    assert labels.tolist() == (features[:, 0] > 0).tolist()
    assert labels.float().mean() == pytest.approx(0.25, abs=0.03)


def test_a_class_of_one_misjudged_sample_is_still_recalled_but_not_stored(by_sign):
    source = torch.tensor([[-5.0, 0], [-6, 1], [-4, 7]])
    features, labels = consolidated(by_sign, source, [0, 0, 1], draw="predicted").recall(
        by_sign, target_of([1] * 50)
    )
    distances = (features - source[2]).norm(dim=1)
    assert labels.tolist() == [1] * 50
    assert 0 < distances.min() < distances.max() < 2
