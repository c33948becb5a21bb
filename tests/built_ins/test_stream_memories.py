from types import SimpleNamespace

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn.functional import normalize

from ouda_core import Adapter
from ouda_plugins.memories.average import Average
from ouda_plugins.memories.bank import Bank
from ouda_plugins.memories.parts.class_scores import class_scores
from ouda_plugins.memories.parts.geometry import Gaussian, Geometry
from ouda_plugins.memories.parts.linear_head import head_weights


def test_the_bank_starts_from_the_head_and_keeps_the_surest_of_each_class(plain_model, batch, answer):
    bank, query = Bank(per_class=2), batch([[3.0, 1.0]])
    bank.setup(plain_model)
    torch.testing.assert_close(bank.refine(plain_model, query, answer(query.logits)), query.logits)
    seen = batch([[5, 1], [0.2, 0.1], [9, 2], [1, 4]])
    bank.observe(plain_model, seen, answer(seen.logits))
    # Class 0 has room for its two surest, which outdo the head's own template; class 1 has room for both.
    supports = normalize(torch.tensor([[5.0, 1], [9, 2], [0, 1], [1, 4]]))
    templates = normalize(supports.view(2, 2, 2).sum(1))
    assert len(bank.supports) == 4
    refined = bank.refine(plain_model, query, answer(query.logits))
    torch.testing.assert_close(refined, query.features @ templates.T)


def test_the_banks_neighbours_vote(plain_model, batch, answer):
    bank, query = Bank(neighbours=5), batch([[3.0, 1.0]])
    bank.setup(plain_model)
    refined = bank.refine(plain_model, query, answer(query.logits))
    torch.testing.assert_close(refined, query.logits.log_softmax(1))


def test_far_classes_share_the_last_candidates_score():
    scores = class_scores(torch.ones(1, 1), torch.arange(150.0)[:, None])
    assert scores[0].tolist() == [50] * 50 + list(range(50, 150))


def test_the_gaussian_geometry_is_linear_discriminant_analysis():
    random = np.random.default_rng(0)
    labels = random.choice(3, 600, p=[0.6, 0.3, 0.1])
    vectors = (np.eye(3, 4)[labels] + random.normal(size=(600, 4))) @ random.normal(size=(4, 4))
    space, tensor = Gaussian(torch.zeros(3, 4)), torch.tensor(vectors).float()
    space.fit(lambda: zip(tensor.split(100), torch.tensor(labels).split(100), strict=True), shrinkage=1e-9)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(vectors, labels).predict_proba(vectors)
    found = space.scores(space.place(tensor), space.means).softmax(1)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_average_follows_the_weights(plain_model, batch, answer):
    average, seen = Average(horizon=4), batch([[1.0, 0.0]])
    average.setup(plain_model)
    average.samples = 1000
    plain_model.head.weight.data *= 5
    with torch.no_grad():
        average.observe(plain_model, seen, answer(seen.logits))
    assert average.refine(plain_model, seen, answer(seen.logits)).tolist() == [[2, 0]]


def test_a_step_whitens_its_batch_once(fit, world, monkeypatch):
    adapter, place, calls = fit("method={memories: [prototypes], source_free: true}"), Geometry.place, []
    monkeypatch.setattr(
        Geometry, "place", lambda *arguments: calls.append(len(arguments[1])) or place(*arguments)
    )
    for _ in range(3):
        adapter.step(world.draw(world.shuffled(72)))
    assert calls.count(72) == 3


def test_prototypes_answer_a_large_batch_in_pieces_as_they_do_whole(monkeypatch):
    torch.manual_seed(0)
    centres, labels = torch.randn(3, 300), torch.arange(150) % 3
    head = torch.nn.Linear(300, 3, bias=False)
    head.load_state_dict({"weight": centres / 100})
    method = {"memories": [{"name": "prototypes", "head": "correct"}], "source_free": True}
    source = centres[labels] + torch.randn(150, 300), labels
    whole = Adapter.wrap(torch.nn.Sequential(head), source=source, method=method)
    split, batch = whole.fork(), source[0][torch.randperm(150)] + torch.randn(300)
    expected = whole.step(batch).log()
    assert not torch.allclose(expected, whole.predict(batch, adapted=False).log(), atol=0.1)
    monkeypatch.setattr("ouda_plugins.memories.parts.pieces._NUMBERS", 7 * 300)
    torch.testing.assert_close(split.step(batch).log(), expected, atol=1e-3, rtol=0)


def test_a_wide_heads_weights_are_found_exactly():
    head = torch.nn.Linear(600, 3)
    model = SimpleNamespace(head=head, width=600, device="cpu")
    torch.testing.assert_close(head_weights(model), head.weight)
