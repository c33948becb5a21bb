"""`moments` on a made network and a made table, whose drift is known."""

from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
from torch import nn

import ouda_core
from ouda_core import Adapter
from ouda_plugins.memories.parts.survey import Survey

ALONE = {"memories": ["moments"], "source_free": True}
PATTERNS = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))


def pictures(labels, seed=0, *, faded=False):
    noise = torch.randn(len(labels), 3, 8, 8, generator=torch.Generator().manual_seed(seed + 1))
    clean = 0.5 * PATTERNS[labels] + noise
    return 0.3 * clean + 1.5 if faded else clean


def mixed(count):
    return torch.randint(4, (count,), generator=torch.Generator().manual_seed(count))


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    blocks = [each for width in (3, 8, 8) for each in (nn.Conv2d(width, 8, 3), nn.BatchNorm2d(8), nn.ReLU())]
    module = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(32, 4))
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for seed in range(100):
        labels = torch.arange(48) % 4
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(pictures(labels, 100 + seed)), labels).backward()
        optimizer.step()
    return module.eval()


@pytest.fixture
def wrap(network):
    def wrap(method=ALONE, *, source=True):
        labels = torch.arange(400) % 4
        batches = [(pictures(labels, 50), labels)] if source else None
        return Adapter.wrap(network, source=batches, shape=(3, 8, 8), method=method, device="cpu")

    return wrap


def accuracies(adapter, inputs, labels, batch_size=36):
    """The source model's, the adapter's, and what the adapter said."""
    answers, notices = [], []
    for start in range(0, len(labels), batch_size):
        answers.append(adapter.step(inputs[start : start + batch_size]))
        notices += adapter.notices
    both = (adapter.predict(inputs, adapted=False), torch.cat(answers))
    return *(np.mean(each.argmax(1).numpy() == np.asarray(labels)) for each in both), notices


@pytest.mark.parametrize("source", [True, False])
@pytest.mark.parametrize("batch_size", [1, 36])
def test_it_undoes_a_loss_of_contrast_and_says_so(wrap, source, batch_size):
    labels = mixed(300)
    before, after, notices = accuracies(wrap(source=source), pictures(labels, faded=True), labels, batch_size)
    assert before < 0.6
    assert after > 0.85
    assert any("has drifted" in notice for notice in notices)


def test_it_does_so_on_sorted_classes_too(wrap):
    labels = torch.arange(4).repeat_interleave(108)
    inputs = pictures(labels, faded=True)
    before, after, _ = accuracies(wrap(), inputs, labels)
    assert after > max(0.8, before + 0.3)


@pytest.mark.parametrize("source", [True, False])
@pytest.mark.parametrize(
    "labels", [mixed(400), mixed(400).sort().values, (mixed(400) * (torch.arange(400) % 9 == 0))]
)
def test_clean_pictures_get_the_source_models_answers_in_any_order(wrap, source, labels):
    adapter, inputs = wrap("auto", source=source), pictures(labels)
    answers = torch.cat([adapter.step(batch) for batch in inputs.split(36)])
    torch.testing.assert_close(answers, adapter.predict(inputs, adapted=False))


def test_with_no_source_one_layer_of_stale_statistics_is_no_drift(network):
    """Its scale and shift make up for them, so the network answers as it did."""
    stale, inputs = deepcopy(network), pictures(mixed(400))
    with torch.no_grad():
        stale[4].running_mean += 0.2 * stale[4].running_var.sqrt()
        stale[4].bias += 0.2 * stale[4].weight
    adapter = Adapter.wrap(stale, shape=(3, 8, 8), device="cpu")
    answers = torch.cat([adapter.step(batch) for batch in inputs.split(36)])
    torch.testing.assert_close(answers, adapter.predict(inputs, adapted=False))


def test_the_correction_ends_with_the_drift(wrap):
    adapter, labels = wrap(), mixed(900)
    accuracies(adapter, pictures(labels[:200], faded=True), labels[:200])
    notices = accuracies(adapter, inputs := pictures(labels), labels)[2]
    assert any("no longer corrected" in notice for notice in notices)
    assert torch.equal(adapter.predict(inputs), adapter.predict(inputs, adapted=False))


def test_the_source_model_runs_on_a_tenth_unless_someone_asks(network):
    passes = []

    class Counted(nn.Sequential):
        def forward(self, inputs):
            passes.append(len(inputs))
            return super().forward(inputs)

    adapter = Adapter.wrap(Counted(*network), shape=(3, 8, 8), method="mixed", device="cpu")
    adapter.step(pictures(mixed(36), faded=True))
    passes.clear()
    adapter.step(pictures(mixed(36), faded=True))
    assert passes == [36, 3]


def test_mixed_gives_a_first_batch_what_batch_statistics_give(wrap):
    inputs, method = (
        pictures(mixed(72), faded=True),
        ALONE | {"memories": [{"name": "moments", "mixed": True, "floor": 1e-9}]},
    )
    torch.testing.assert_close(
        wrap(method, source=False).step(inputs), wrap("bn").step(inputs), atol=2e-3, rtol=0
    )


def test_a_saved_model_can_be_told_that_the_classes_are_mixed(wrap, network, tmp_path):
    wrap("auto").save(tmp_path / "model")
    loaded, inputs = Adapter.load(tmp_path / "model", module=network, method="mixed"), pictures(mixed(36))
    assert loaded.notices == []
    assert torch.equal(loaded.step(inputs), wrap("mixed").step(inputs))


def test_it_reaches_timms_norms_before_their_activation():
    torch.manual_seed(0)
    module, inputs = timm.create_model("test_efficientnet", num_classes=3).eval(), torch.randn(8, 3, 32, 32)
    method = ALONE | {"memories": [{"name": "moments", "mixed": True, "floor": 1e-9}]}
    found = Adapter.wrap(module, shape=(3, 32, 32), method=method).step(inputs)
    assert (found - module(inputs).softmax(1)).abs().max() > 0.02
    torch.testing.assert_close(found, module.train()(inputs).softmax(1), atol=2e-3, rtol=0)


def test_a_run_scores_the_corrected_network_beside_the_plain_one(images, tmp_path):
    source = np.load(images["source"])
    np.savez(tmp_path / "faded.npz", x=np.tile(source["x"] // 4 + 150, (3, 1, 1)), y=np.tile(source["y"], 3))
    backbone = images["backbone"] | {"train": "bottleneck", "iterations": 100}
    config = images | {"target": str(tmp_path / "faded.npz"), "backbone": backbone, "method": "mixed"}
    accuracy = ouda_core.run(config, "stream.batch_size=18", out=tmp_path / "run")["accuracy"]
    assert min(accuracy["online"], accuracy["last"]) > accuracy["source_only"] + 20
    assert accuracy["source_only"] < accuracy["unseen"] < accuracy["online"]


def test_the_survey_gives_the_moments_of_two_passes():
    random = torch.Generator().manual_seed(0)
    values, labels = 1000 + torch.randn(60, 3, generator=random, dtype=torch.float64) ** 3, mixed(60)
    survey = Survey(classes=5, width=3)
    for piece in zip(values.split(7), labels.split(7), strict=True):
        survey.add(*piece)
    found, centred = survey.result(), values - values.mean(0)
    moments = torch.stack([centred, centred.square()], 1)
    torch.testing.assert_close(found.mean, values.mean(0))
    torch.testing.assert_close(found.spread, moments.var(0, correction=0))
    by_class = [moments[labels == each].mean(0) for each in range(4)]
    torch.testing.assert_close(found.by_class, torch.stack([*by_class, moments.mean(0)]))


def rows(labels, seed=0, *, gain=1.0, offset=0.0):
    """Two classes in six columns; the last is constant."""
    values = np.random.default_rng(seed).normal(size=(len(labels), 6)) + np.outer(labels, [2, 2, 1, 0, 0, 0])
    return (gain * values + offset) * [1, 1e-3, 1e4, 1, 1, 0]


def lopsided(count, share=0.27):
    return (np.random.default_rng(count).random(count) < share).astype(int)


@pytest.fixture(scope="module")
def table_model():
    return Adapter.fit(
        {"source": (rows(lopsided(800), 9), lopsided(800)), "device": "cpu"}, "backbone.iterations=100"
    )


@pytest.fixture
def table(table_model):
    table_model.reset()
    return table_model


@pytest.mark.parametrize("drift", [{"offset": 1.5}, {"gain": 2.5, "offset": 1}])
def test_a_table_at_73_to_27_is_corrected(table, drift):
    labels = lopsided(900)
    before, after, _ = accuracies(table, rows(labels, **drift), labels)
    assert before < 0.8
    assert after > 0.9


@pytest.mark.parametrize("labels", [lopsided(600, 0.9), np.sort(lopsided(600)), np.zeros(600, int)])
def test_another_mix_of_a_tables_classes_is_left_alone(table, labels):
    before, after, _ = accuracies(table, rows(labels), labels)
    assert after == pytest.approx(before, abs=0.005)


@pytest.mark.parametrize("batch_size", [pytest.param(1, marks=pytest.mark.slow), 36])
@pytest.mark.parametrize("fill", [-999, 9.97e30])
def test_fill_values_do_not_move_the_other_rows_answers(table, batch_size, fill):
    labels = lopsided(600)
    clean = rows(labels, offset=1.5)
    spoilt, kept = clean.copy(), np.arange(600) % 100 != 7
    spoilt[~kept, 0] = fill
    answers = []
    for values in (clean, spoilt):
        table.reset()
        answers.append(
            torch.cat([table.step(each) for each in torch.tensor(values).split(batch_size)]).argmax(1)
        )
    assert (answers[0] != answers[1])[kept].float().mean() < 0.01


def test_lone_pictures_are_taken_in_together_and_saved_while_they_wait(same):
    torch.manual_seed(0)
    module = nn.Sequential(nn.BatchNorm2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 3))
    method = {
        "memories": [{"name": "moments", "mixed": True, "gather": 4, "horizon": 10**9}],
        "source_free": True,
    }
    singly, together, resumed = (Adapter.wrap(module, shape=(2, 5, 5), method=method) for _ in range(3))
    pictures = 3 * torch.randn(5, 2, 5, 5) + 2
    for picture in pictures[:3]:
        singly.step(picture[None])
    resumed.load_state_dict(singly.state_dict())
    for picture in pictures[3:]:
        assert torch.equal(singly.step(picture[None]), resumed.step(picture[None]))
    together.step(pictures)
    assert same(singly.state_dict(), resumed.state_dict())
    torch.testing.assert_close(singly.predict(pictures), together.predict(pictures))
    assert not torch.allclose(singly.predict(pictures), singly.predict(pictures, adapted=False), atol=0.01)
