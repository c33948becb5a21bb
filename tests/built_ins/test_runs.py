import itertools

import numpy as np
import pytest
import torch

from ouda_plugins.memories.runs import Runs


@pytest.mark.parametrize("batch_size", [1, 36])
def test_it_mends_errors_within_runs_and_says_so(fit, world, batch_size):
    labels = np.repeat(world.random.permutation(10), 30)
    vectors = world.blurred(world.draw(labels), 0.8)
    source, adapted, notices = world.stream(fit("method.memories=[runs]"), vectors, labels, batch_size)
    assert adapted.mean() > source.mean() + 0.08
    assert any("come in runs" in notice for notice in notices)


@pytest.mark.parametrize("shares", [[0.1] * 10, [0.955] + [0.005] * 9])
def test_it_changes_nothing_where_the_order_is_random(fit, world, shares):
    labels = world.random.choice(10, 1500, p=shares)
    source, adapted, notices = world.stream(fit("method.memories=[runs]"), world.draw(labels, 1), labels)
    assert (source == adapted).all()
    assert notices == []


def test_it_can_favour_common_classes(plain_model, batch, answer):
    runs, seen = Runs(shares="stream"), batch([[1, 0]] * 8 + [[0, 1]] * 2)
    runs.setup(plain_model)
    runs.observe(plain_model, seen, answer(seen.logits))
    refined = runs.refine(plain_model, batch([[0, 0]]), answer(torch.zeros(1, 2), "predict"))
    assert refined.softmax(1)[0].tolist() == pytest.approx([9 / 12, 3 / 12])


def test_within_runs_it_gives_the_posterior_of_a_hidden_markov_model(plain_model, batch, answer):
    runs, shares = Runs(stay=0.8, evidence=30), torch.tensor([0.7, 0.3])
    plain_model.shares = shares
    runs.setup(plain_model)
    runs.belief.cusum, runs.belief.credit = 60.0, torch.tensor([1.0, 0.0])
    runs.belief.forecasts[0] = shares
    own = torch.tensor([[0.9, 0.1], [0.4, 0.6], [0.8, 0.2], [0.3, 0.7]])
    moves, expected = 0.8 * torch.eye(2) + 0.2 * shares, torch.zeros(4, 2)
    for path in itertools.product(range(2), repeat=4):
        chance = shares[path[0]] * moves[path[:-1], path[1:]].prod() * (own / shares)[range(4), path].prod()
        expected[range(4), path] += chance
    found = runs.refine(plain_model, batch(own.log()), answer(own.log()))
    torch.testing.assert_close(found.softmax(1), expected / expected[0].sum())
