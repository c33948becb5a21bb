"""Each method of the field against its paper's equations, written out here on a plain module."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical, kl_divergence
from torch.nn.functional import cosine_similarity, cross_entropy, normalize, unfold

from ouda_core import Adapter, Preprocessing, UserError
from ouda_core.engine.draws import Draws
from ouda_plugins import jitter
from ouda_plugins.memories.samples.buffer import Buffer
from ouda_plugins.memories.samples.jigsaw import Jigsaw

CLASSES, COUNT = 4, 32
MARGIN = 0.4 * math.log(CLASSES)


@pytest.fixture
def network():
    torch.manual_seed(0)
    layers = (nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.Tanh(), nn.Flatten(), nn.Linear(24, CLASSES))
    layers[-1].weight.data *= 10
    return nn.Sequential(*layers).eval()


@pytest.fixture
def batches(network):
    return list(torch.randn(3, COUNT, 3, 4, 4) + 0.5)


@pytest.fixture
def flip(monkeypatch):
    """A known augmentation in place of the random one."""
    monkeypatch.setattr(jitter, "_jittered", lambda *arguments: arguments[-1].flip(3))


def wrap(network, method, **more):
    return Adapter.wrap(network, method=method, shape=(3, 4, 4), device="cpu", **more)


def entropy(logits):
    return Categorical(logits=logits).entropy()


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def assert_same(adapter, plain, before):
    """The change of the weights, as it is small beside them."""
    found = adapter.export()
    for name, weight in plain.named_parameters():
        start = before.get_parameter(name)
        torch.testing.assert_close(found[name] - start, weight - start, rtol=0.01, atol=1e-6)
    assert not torch.equal(plain[1].weight, before[1].weight)


def test_eata(network, batches):
    adapter = wrap(network, "eata", source=(batches[2], torch.arange(COUNT) % CLASSES))
    fisher, plain = adapter.state_dict()["memories.2.fisher"], deepcopy(network).train()
    optimizer = torch.optim.SGD(plain[1].parameters(), 5e-3, 0.9, nesterov=True)

    def counted(logits, average):
        novel = average is None or cosine_similarity(logits.softmax(1), average[None]) < 0.6041
        return (entropy(logits) < MARGIN) & novel

    average, counts = None, []
    for batch in batches:
        logits = plain(batch)
        doubts = entropy(logits)[counted(logits, average)]
        moved = torch.cat([plain[1].weight - network[1].weight, plain[1].bias - network[1].bias])
        descend(optimizer, (doubts / (doubts.detach() - MARGIN).exp()).mean() + (fisher * moved**2).sum())
        torch.testing.assert_close(adapter.step(batch), (logits := plain(batch).detach()).softmax(1))
        mean = logits[counted(logits, average)].softmax(1).mean(0)
        average = mean if average is None else 0.9 * average + 0.1 * mean
        counts.append((len(doubts), int(counted(logits, None).sum())))
    assert 0 < counts[-1][0] < counts[-1][1] < COUNT
    assert_same(adapter, plain, network)


def test_sar(network, batches):
    adapter = wrap(network, {"name": "sar", "optimizer": {"learning_rate": 0.1}})
    plain = deepcopy(network).train()

    def gradients(module):
        doubts = entropy(module(batches[0]))
        return torch.autograd.grad(doubts[doubts < MARGIN].mean(), list(module[1].parameters()))

    first, uphill = gradients(plain), deepcopy(plain)
    for weight, slope in zip(uphill[1].parameters(), first, strict=True):
        weight.data += 0.05 * slope / torch.cat(first).norm()
    for weight, slope in zip(plain[1].parameters(), gradients(uphill), strict=True):
        weight.data -= 0.1 * 1.9 * slope  # The first step of Nesterov's method.
    adapter.step(batches[0])
    assert_same(adapter, plain, network)


def test_sar_recovers_from_answers_that_are_too_sure(network, batches):
    adapter = wrap(network, {"name": "sar", "memories": {"recovery": {"floor": 0.4}}})
    adapter.step(batches[0])
    assert "too sure" in adapter.notices[0]
    assert torch.equal(adapter.export()["1.weight"], network[1].weight)


@pytest.mark.usefixtures("flip")
def test_roid(network, batches):
    adapter = wrap(
        network, {"name": "roid", "optimizer": {"name": "sgd", "momentum": 0, "learning_rate": 0.1}}
    )
    plain, average = deepcopy(network).train(), torch.full((CLASSES,), 1 / CLASSES)
    optimizer = torch.optim.SGD(plain[1].parameters(), 0.1)

    def scaled(values):
        return ((values - values.min()) / (values.max() - values.min())).detach()

    for batch in batches:
        logits = plain(batch)
        diversity = scaled(1 - cosine_similarity(logits.softmax(1), average[None]))
        kept = diversity >= diversity.mean()
        weights = (3 * diversity * scaled(-entropy(logits))).exp()[kept]
        own, other = logits[kept].softmax(1), plain(batch.flip(3))[kept].softmax(1)
        capped = own.clamp(max=0.99)
        ratio = -(capped * torch.log(capped / (1 - capped) + 1e-5)).sum(1)
        symmetric = -(own * other.log() + other * own.log()).sum(1) / 2
        descend(optimizer, (weights * (ratio + symmetric)).sum() / COUNT)
        chances = plain(batch).softmax(1).detach()
        average, shares = 0.9 * average + 0.1 * chances.mean(0), chances.mean(0)
        smoothing = 1 / CLASSES / shares.max()
        corrected = chances * (shares + smoothing) / (1 + smoothing * CLASSES)
        torch.testing.assert_close(adapter.step(batch), normalize(corrected, p=1), rtol=0, atol=1e-4)
        for weight, start in zip(plain[1].parameters(), network[1].parameters(), strict=True):
            weight.data = 0.99 * weight.data + 0.01 * start.data
    assert_same(adapter, plain, network)


@pytest.mark.usefixtures("flip")
@pytest.mark.parametrize("confidence", [0, 1])
def test_cotta(network, batches, confidence):
    memories = {"teacher": {"confidence": confidence, "momentum": 0.5, "views": 2}, "restore": {"share": 0.3}}
    optimizer = {"name": "sgd", "momentum": 0, "learning_rate": 0.1}
    adapter = wrap(network, {"name": "cotta", "memories": memories, "optimizer": optimizer})
    student, teacher = deepcopy(network).train(), deepcopy(network).train()
    optimizer = torch.optim.SGD(student.parameters(), 0.1)
    draws = Draws(0, torch.device("cpu"))
    vector, unvector = nn.utils.parameters_to_vector, nn.utils.vector_to_parameters
    for step, batch in enumerate(batches):
        taught = teacher(batch.flip(3) if confidence else batch).softmax(1).detach()
        torch.testing.assert_close(adapter.step(batch), taught)
        descend(optimizer, cross_entropy(student(batch), taught))
        learnt, start = vector(student.parameters()), vector(network.parameters())
        unvector((vector(teacher.parameters()) + learnt) / 2, teacher.parameters())
        draws.begin("step", step)
        with draws.of("restore"):
            restored = torch.rand(len(start)) < 0.3
        unvector(torch.where(restored, start, learnt), student.parameters())
    if confidence:
        assert_same(adapter, student, network)


@pytest.mark.usefixtures("flip")
def test_rotta(network, batches):
    """The buffer has room for the whole first batch, and the second step learns from it."""
    memories = {"buffer": {"size": 128, "every": COUNT}}
    optimizer = {"name": "sgd", "momentum": 0, "learning_rate": 0.1}
    adapter = wrap(network, {"name": "rotta", "memories": memories, "optimizer": optimizer})
    torch.testing.assert_close(adapter.step(batches[0]), network(batches[0]).softmax(1))

    teacher, share = deepcopy(network), 1 - math.exp(-COUNT / 1248)
    variance, mean = torch.var_mean(network[0](batches[0]).detach(), (0, 2, 3), correction=0)
    teacher[1].running_var = (1 - share) + share * variance + share * (1 - share) * mean**2
    teacher[1].running_mean = share * mean
    student, ages = deepcopy(teacher), torch.arange(COUNT, 0, -1) / 128
    losses = cross_entropy(student(batches[0].flip(3)), teacher(batches[0]).softmax(1), reduction="none")
    timeliness = torch.exp(-ages) / (1 + torch.exp(-ages))
    descend(torch.optim.SGD(student[1].parameters(), 0.1), (timeliness * losses).mean())
    torch.testing.assert_close(adapter.step(batches[1]), teacher(batches[1]).softmax(1))
    assert_same(adapter, student, network)


@pytest.mark.usefixtures("flip")
@pytest.mark.parametrize("iterations", [1, 2])
def test_rottas_teacher_answers_by_statistics_of_its_own(network, batches, iterations):
    network[2] = nn.BatchNorm2d(6).eval()

    def answers(rate, iterations):
        memories = {"teacher": {"momentum": 1 - 1e-9}, "buffer": {"every": COUNT}}
        method = {"name": "rotta", "memories": memories, "optimizer": {"learning_rate": rate}}
        adapter = wrap(network, method | {"iterations": iterations, "statistics_horizon": 64})
        return [adapter.step(batch) for batch in batches][-1]

    torch.testing.assert_close(answers(0.5, iterations), still := answers(1e-12, 1))
    assert (still - network(batches[-1]).softmax(1)).abs().max() > 0.1


@pytest.mark.usefixtures("flip")
def test_a_teacher_that_was_stored_without_statistics_takes_the_models(network, batches):
    method = {"name": "rotta", "memories": {"buffer": {"every": COUNT}}}
    adapter, stored = wrap(network, method), wrap(network, method)
    for batch in batches[:2]:
        adapter.step(batch)
    stored.load_state_dict(
        {key: each for key, each in adapter.state_dict().items() if "0.statistics" not in key}
    )
    torch.testing.assert_close(stored.predict(batches[2]), adapter.predict(batches[2]))
    assert stored.step(batches[2]).isfinite().all()
    assert "memories.0.statistics" in stored.state_dict()


def test_neo(network, batches):
    adapter, features = wrap(network, "neo"), network[:-1](torch.cat(batches)).detach()
    forgetting = wrap(network, {"name": "neo", "memories": {"centre": {"horizon": COUNT}}})
    adapter.step(batches[0][:5])
    expected = network[-1](features[5:COUNT] - features[:COUNT].mean(0)).softmax(1)
    torch.testing.assert_close(adapter.step(batches[0][5:]), expected)
    torch.testing.assert_close(adapter.predict(batches[0][5:]), expected)
    centred = features[:COUNT] - (1 - math.exp(-1)) * features[:COUNT].mean(0)
    torch.testing.assert_close(forgetting.step(batches[0]), network[-1](centred).softmax(1))


def test_deyo(network, batches, monkeypatch):
    monkeypatch.setattr(Jigsaw, "_shuffled", lambda _, pictures: pictures.flip(3))
    adapter = wrap(network, {"name": "deyo", "optimizer": {"learning_rate": 0.1}})
    plain = deepcopy(network).train()
    logits = plain(batches[0])
    changes = logits.softmax(1) - plain(batches[0].flip(3)).softmax(1)
    falls, doubts = changes[range(COUNT), logits.argmax(1)].detach(), entropy(logits)
    sure, shaped = doubts < 0.5 * math.log(CLASSES), falls > 0.2
    assert 0 < (sure & shaped).sum() < min(sure.sum(), shaped.sum())
    weights = 1 / (doubts.detach() - MARGIN).exp() + 1 / (-falls).exp()
    optimizer = torch.optim.SGD(plain[1].parameters(), 0.1, 0.9, nesterov=True)
    descend(optimizer, (weights * doubts)[sure & shaped].mean())
    adapter.step(batches[0])
    assert_same(adapter, plain, network)


def test_the_jigsaw_moves_whole_patches_within_each_picture():
    torch.manual_seed(0)
    pictures = torch.arange(3.0 * 9 * 13).view(1, 3, 9, 13).repeat(2, 1, 1, 1)
    shuffled = Jigsaw()._shuffled(pictures)
    before, first, second = (
        unfold(each, (2, 3), stride=(2, 3)).T.tolist() for each in (pictures[0], *shuffled)
    )
    assert before != first != second
    assert before == sorted(first) == sorted(second)


def test_zerosiam(network, batches):
    adapter, plain = wrap(network, "zerosiam"), deepcopy(network).train()
    predictor = nn.Linear(24, 24, bias=False)
    nn.init.eye_(predictor.weight)
    groups = [{"params": plain[1].parameters(), "lr": 2.5e-3}, {"params": predictor.parameters()}]
    optimizer = torch.optim.SGD(groups, 2.5e-2, 0.9, nesterov=True)
    for batch in batches:
        features = plain[:-1](batch)
        online = Categorical(logits=plain[-1](predictor(features)))
        fixed = Categorical(logits=plain[-1](features).detach())
        descend(
            optimizer, (online.entropy() + kl_divergence(online, fixed) + kl_divergence(fixed, online)).mean()
        )
        torch.testing.assert_close(adapter.step(batch), plain(batch).softmax(1))
    assert_same(adapter, plain, network)


def test_the_buffer_evens_out_the_classes_and_drops_the_doubtful(plain_model, batch, answer):
    buffer = Buffer(size=4, every=7, age_weight=0)
    buffer.setup(plain_model)
    logits = torch.tensor([[1.0, 0], [5, 0], [3, 0], [2, 0], [0, 1], [0, 4], [0, 2]])
    for part, due in ((logits[:6], False), (logits[6:], True)):
        buffer.observe(plain_model, replace(batch(part), inputs=part), answer(part))
        assert (buffer.replay_inputs(plain_model) is not None) == due
    assert sorted(buffer.replay_inputs(plain_model)[0].tolist()) == [[0, 2], [0, 4], [3, 0], [5, 0]]


@pytest.mark.parametrize("options", [{}, {"affinity": "knn"}])
def test_lame(network, batches, options):
    adapter = wrap(network, {"name": "lame", "memories": {"laplacian": options}})
    own, features = network(batches[0]).softmax(1).detach().numpy(), network[:-1](batches[0]).detach().numpy()
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    ranks = distances.argsort(1).argsort(1)
    gaussian = np.exp(-(distances**2) / (2 * distances[ranks == 4].mean() ** 2))
    affinity = (ranks > 0) & (ranks <= 5) if options else gaussian
    assigned = own
    for _ in range(100):
        assigned = own * np.exp(affinity @ assigned)
        assigned /= assigned.sum(1, keepdims=True)
    assert (assigned.argmax(1) != own.argmax(1)).any()
    np.testing.assert_allclose(adapter.step(batches[0]), assigned, atol=1e-4)
    np.testing.assert_allclose(adapter.predict(batches[0]), own, atol=1e-6)


def test_shot(network, batches):
    adapter, plain = wrap(network, {"name": "shot", "adapt": "all"}), deepcopy(network).train()
    features = plain[:-1](batches[0])
    logits = plain[-1](features)
    units = normalize(torch.cat([features, torch.ones(COUNT, 1)], 1)).detach()
    members = logits.softmax(1).detach()
    for _ in range(2):
        centres = members.T @ units / members.sum(0)[:, None]
        labels = cosine_similarity(units[:, None], centres[None], dim=2).argmax(1)
        members = torch.eye(CLASSES)[labels]
    assert (labels != logits.argmax(1)).any()
    spread = Categorical(logits.softmax(1).mean(0)).entropy()
    optimizer = torch.optim.SGD(plain[:-1].parameters(), 1e-3, 0.9, weight_decay=1e-3, nesterov=True)
    descend(optimizer, entropy(logits).mean() - spread + 0.3 * cross_entropy(logits, labels))
    adapter.step(batches[0])
    assert_same(adapter, plain, network)


def test_views_average_the_logits_from_the_first_step_on(network, batches):
    adapter, batch = (
        wrap(network, {"memories": [{"name": "views", "shifts": 1}], "source_free": True}),
        batches[0],
    )
    torch.testing.assert_close(adapter.predict(batch), network(batch).softmax(1))
    shifted = batch[:, :, [0, 0, 1, 2]][:, :, :, [0, 0, 1, 2]]
    logits = sum(network(each) + network(each.flip(3)) for each in (batch, shifted)) / 4
    torch.testing.assert_close(adapter.step(batch), logits.softmax(1), rtol=0, atol=1e-5)


def test_a_filter_serves_an_aligner_that_knows_nothing_of_it(network, batches):
    method = {"aligners": ["mcc"], "source_free": True, "iterations": 1, "statistics": "source"}
    method["optimizer"] = {"full_batch": 1}  # The two batches differ in size, and must take one step.
    filtered, plain = wrap(network, method | {"memories": ["reliable"]}), wrap(network, method)
    filtered.step(batches[0])
    plain.step(batches[0][entropy(network(batches[0])) < MARGIN])
    torch.testing.assert_close(filtered.export(), plain.export())


@pytest.mark.usefixtures("flip")
def test_a_teacher_leaves_a_layer_with_two_names_in_place(network, batches):
    network[2].twin = network[1]
    adapter = wrap(network, "cotta")
    adapter.predict(batches[0])
    for batch in batches:
        adapter.step(batch)
    assert not torch.equal(adapter.export()["1.weight"], network[1].weight)


def test_with_no_sample_left_nothing_descends(network, batches):
    adapter = wrap(network, {"name": "tent", "memories": [{"name": "reliable", "margin": 1e-9}, "pull"]})
    adapter.step(batches[0])
    assert not any(key.startswith("optimizer") for key in adapter.state_dict())


def test_the_jitter_keeps_a_picture_in_its_range(plain_model):
    plain_model.preprocessing = Preprocessing(size=(6, 8), mean=(0.5,), deviation=(0.25,))
    pictures = 4 * torch.rand(5, 3, 6, 8) - 2
    changed = jitter.jitter(plain_model, jitter.JitterOptions())(pictures)
    assert changed.shape == pictures.shape
    assert changed.abs().max() <= 2
    assert (changed - pictures).abs().mean() > 0.1


@pytest.mark.parametrize("method", ["cotta", "rotta", "roid", "deyo"])
def test_vectors_cannot_be_jittered(vectors, method):
    with pytest.raises(UserError, match="needs grey or RGB pictures"):
        Adapter.fit(vectors, f"method={method}")
