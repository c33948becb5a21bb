"""The default on made streams, whose right answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from ouda_core import Adapter
from ouda_core.config.plan import plan_source
from ouda_core.config.reading import open_config


@pytest.mark.parametrize(
    ("backbone", "label"),
    [
        ("cnn", "auto → tune"),
        ({"name": "cnn", "train": "bottleneck"}, "auto → track"),
        ("timm", "auto → track"),
    ],
)
def test_it_chooses_by_the_backbone_and_needs_no_source(backbone, label):
    method = plan_source(open_config({"source": "demo/fonts", "backbone": backbone})).blueprint.method
    assert method.label == label
    assert method.settings.source_free


@pytest.mark.parametrize("batch_size", [1, 36])
@pytest.mark.parametrize("course", ["constant", "growing", "sudden"])
def test_it_follows_an_offset(fit, world, course, batch_size):
    labels, time = world.shuffled(600), np.linspace(0, 1, 600)[:, None]
    size = {"constant": 1, "growing": time, "sudden": time > 0.5}[course]
    source, adapted, _ = world.stream(fit(), world.draw(labels, 3 * size), labels, batch_size)
    assert adapted[-150:].mean() > source[-150:].mean() + 0.05


def test_it_declines_on_a_lopsided_stream_and_says_so(fit, world):
    labels = world.random.choice(10, 1000, p=[0.955] + [0.005] * 9)
    source, adapted, notices = world.stream(fit(), world.draw(labels, 1), labels)
    assert (source == adapted).all()
    assert len(notices) == 1
    assert "hold back" in notices[0]


def test_it_adapts_again_when_the_stream_evens_out(fit, world):
    labels = np.concatenate([np.zeros(300, int), world.shuffled(900)])
    source, adapted, _ = world.stream(fit(), world.draw(labels, 3), labels)
    assert adapted[-300:].mean() > source[-300:].mean() + 0.05


def test_it_corrects_a_users_head_without_any_source(world):
    labels = np.arange(400) % 10
    logistic, head = LogisticRegression().fit(world.draw(labels), labels), nn.Linear(256, 10)
    head.load_state_dict({"weight": torch.tensor(logistic.coef_), "bias": torch.tensor(logistic.intercept_)})
    labels = world.shuffled(900)
    vectors = world.draw(labels, 3)
    source, adapted, _ = world.stream(Adapter.wrap(nn.Sequential(head), device="cpu"), vectors, labels)
    assert (source == (logistic.predict(vectors) == labels)).all()
    assert adapted[-300:].mean() > source[-300:].mean() + 0.05


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Three overlapping classes in eight columns of mixed units: a maker of rows, an adapter, a peer."""
    random, units = np.random.default_rng(0), 10.0 ** np.arange(-3, 5)

    def rows(labels, offset=0.0):
        noise = random.normal(size=(len(labels), 8))
        return (2 * np.eye(3, 8)[labels] + noise + offset * np.array([1, -1, 0, 1, -1, 1, 1, -1])) * units

    file, labels = tmp_path_factory.mktemp("table") / "source.csv", np.arange(900) % 3
    header = ",".join([*"abcdefgh", "label"])
    np.savetxt(file, np.c_[source := rows(labels), labels], "%.8g", ",", header=header, comments="")
    adapter = Adapter.fit({"source": str(file), "device": "cpu"}, "backbone.iterations=300")
    return rows, adapter, make_pipeline(StandardScaler(), LogisticRegression()).fit(source, labels)


def test_on_a_table_it_matches_logistic_regression_and_removes_an_offset(table, world):
    rows, adapter, logistic = table
    labels = world.random.integers(3, size=1500)
    clean = rows(labels)
    assert (adapter.predict(clean, adapted=False).argmax(1).numpy() == labels).mean() > (
        logistic.score(clean, labels) - 0.02
    )
    adapter.reset()
    source, adapted, _ = world.stream(adapter, rows(labels, 0.8), labels)
    assert adapted.mean() > source.mean() + 0.05


def test_on_a_table_a_change_of_class_shares_is_not_taken_for_an_offset(table, world):
    rows, adapter, _ = table
    labels = world.random.choice(3, 1500, p=[0.5, 0.3, 0.2])
    adapter.reset()
    source, adapted, _ = world.stream(adapter, rows(labels), labels)
    assert (source == adapted).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_table_starts_as_a_logistic_regression_even_far_from_the_source(seed):
    random, labels = np.random.default_rng(seed), np.arange(90) % 3
    source = 4 * np.eye(3, 20)[labels] + random.normal(size=(90, 20))
    far = 3 * random.normal(size=(500, 20)) + 2
    logistic = make_pipeline(StandardScaler(), LogisticRegression()).fit(source, labels)
    adapter = Adapter.fit({"source": (source, labels), "method": "source-only", "device": "cpu"})
    assert (adapter.predict(far).argmax(1).numpy() == logistic.predict(far)).mean() > 0.9


def test_features_of_two_classes_at_80_to_20_are_followed(world):
    taught, labels = (world.random.choice(2, count, p=[0.8, 0.2]) for count in (400, 900))
    adapter = Adapter.fit({"source": (world.draw(taught), taught), "device": "cpu"}, "backbone.iterations=20")
    vectors = world.draw(labels, 1)
    notices = world.stream(adapter, vectors, labels)[2]
    assert notices == []
    assert not torch.allclose(adapter.predict(vectors), adapter.predict(vectors, adapted=False), atol=1e-3)


def test_the_reason_for_declining_is_the_one_that_holds(fit, world):
    labels = np.repeat(np.arange(300) % 10, 3)
    assert "repeat" in world.stream(fit(), world.draw(labels), labels)[2][0]


@pytest.mark.parametrize(
    ("override", "label", "memories"),
    [
        (
            "method.memories.prototypes.horizon=60",
            "auto → track",
            ["moments", "prototypes", "feedback", "runs"],
        ),
        ("method.memories.prior.shares=stream", "auto → track-v1", ["prototypes", "guard", "prior"]),
        ("method.memories.0.follow=shift", "auto → track-v1", ["prototypes", "guard", "prior"]),
    ],
)
def test_changes_that_were_written_for_the_earlier_default_still_apply(override, label, memories):
    method = plan_source(
        open_config({"source": "demo/fonts", "backbone": "timm"}, [override])
    ).blueprint.method
    assert (method.label, [each.name for each in method.memories]) == (label, memories)


def test_so_do_changes_to_the_earlier_tune():
    config = open_config({"source": "demo/fonts"}, ["method.memories.prior.shares=stream"])
    assert plan_source(config).blueprint.method.memories[-1].component.options.shares == "stream"


def test_naming_auto_for_a_model_of_the_earlier_auto_keeps_its_steps(made, target, tmp_path):
    adapter = Adapter.fit({"source": str(made / "source.npz"), "method": "track-v1"}, "backbone.iterations=5")
    adapter.step(target)
    blueprint = adapter._engine.blueprint
    adapter._engine.blueprint = replace(blueprint, method=replace(blueprint.method, names=("auto", "track")))
    adapter.save(tmp_path / "old.ouda")
    assert Adapter.load(tmp_path / "old.ouda", method="auto").state_dict()["steps"] == 1
    assert Adapter.load(tmp_path / "old.ouda", method="track").state_dict()["steps"] == 0
