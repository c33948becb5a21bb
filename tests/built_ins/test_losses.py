import math

import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from ouda_plugins.aligners.consistency import Consistency
from ouda_plugins.aligners.entropy import Entropy
from ouda_plugins.aligners.infomax import Infomax
from ouda_plugins.memories.pull import Pull

LOGITS = [[2.0, 0.0], [1.0, 0.5], [0.0, 0.3]]
PROBABILITIES = softmax(LOGITS, axis=1)
ENTROPY = entropy(PROBABILITIES, axis=1).mean()


@pytest.fixture
def loss(plain_model):
    def compute(aligner, target):
        aligner.setup(plain_model)
        return aligner.loss(target, None)

    return compute


def test_entropy(loss, batch):
    assert loss(Entropy(), batch(LOGITS)).item() == pytest.approx(ENTROPY)


def test_infomax_has_the_textbook_value_and_gradient(loss, batch):
    logits = torch.tensor(LOGITS, requires_grad=True)
    value = loss(Infomax(diversity=2), batch(logits))
    assert value.item() == pytest.approx(ENTROPY - 2 * entropy(PROBABILITIES.mean(0)))
    each = logits.softmax(1)
    textbook = torch.special.entr(each).sum(1).mean() - 2 * torch.special.entr(each.mean(0)).sum()
    torch.testing.assert_close(torch.autograd.grad(value, logits), torch.autograd.grad(textbook, logits))


def test_tolerance_bounds_the_push(loss, batch):
    mean = PROBABILITIES.mean(0)
    expected = ENTROPY + mean[0] * math.log(0.5 * 1.1) + mean[1] * math.log(0.5 / 1.1)
    assert loss(Infomax(tolerance=1.1), batch(LOGITS)).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("view", "need"), [(LOGITS, 0), ([[0, 1], [1, 0], [0, 1]], (1 / 3 / 0.5) ** 2)])
def test_doubt_scales_the_push_by_how_often_a_view_disagrees(loss, batch, view, need):
    expected = ENTROPY - need * entropy(PROBABILITIES.mean(0))
    assert loss(Infomax(doubt=0.5), batch(LOGITS, view)).item() == pytest.approx(expected, abs=1e-6)


def test_consistency_teaches_the_view_and_not_the_image(loss, batch):
    image, view = torch.tensor([[math.log(2), 0]], requires_grad=True), torch.tensor([[0, math.log(3)]])
    value = loss(Consistency(), batch(image, view))
    assert value.item() == pytest.approx(-0.8 * math.log(0.25) - 0.2 * math.log(0.75))
    assert not value.requires_grad


def test_caution_stops_the_loss_on_one_class_only(loss, batch):
    assert loss(Entropy(cautious=True), batch([[1, 0]] * 20)).item() == 0
    even = batch([[1, 0], [0, 1]] * 10)
    assert loss(Entropy(cautious=True), even).item() == loss(Entropy(), even).item() > 0


def test_pull(plain_model):
    pull = Pull()
    pull.setup(plain_model)
    plain_model.head.weight.data += torch.tensor([[3.0, 0], [0, 4]])
    assert pull.penalty(plain_model, None, None).item() == 12.5


def test_a_small_batch_lowers_the_rate_in_proportion(fit, world):
    vectors, moved = world.draw(world.shuffled(9), 1), []
    for full_batch in (9, 36):
        adapter = fit("method=shot-im", f"method.optimizer.full_batch={full_batch}")
        before = adapter.state_dict()[key := "model.encoder.bottleneck.0.weight"]
        adapter.step(vectors)
        moved.append((adapter.state_dict()[key] - before).norm().item())
    assert moved[0] == pytest.approx(4 * moved[1], rel=1e-3)
