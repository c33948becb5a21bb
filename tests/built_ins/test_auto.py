"""The default on made streams, whose right answer is known."""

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


@pytest.mark.parametrize("batch_size", [pytest.param(1, marks=pytest.mark.slow), 36])
@pytest.mark.parametrize("course", ["constant", "growing", "sudden"])
def test_it_follows_an_offset(fit, world, course, batch_size):
    labels, time = world.shuffled(600), np.linspace(0, 1, 600)[:, None]
    size = {"constant": 1, "growing": time, "sudden": time > 0.5}[course]
    source, adapted, _ = world.stream(fit(), world.draw(labels, 3 * size), labels, batch_size)
    assert adapted[-150:].mean() > source[-150:].mean() + 0.05


def test_it_declines_on_a_lopsided_stream_and_says_so(fit, world):
    labels = world.random.choice(10, 1000, p=[0.955] + [0.005] * 9)
    source, adapted, notices = world.stream(fit("method.when=always"), world.draw(labels, 1), labels)
    assert (source == adapted).all()
    assert len(notices) == 1
    assert "hold back" in notices[0]


def test_it_adapts_again_when_the_stream_evens_out(fit, world):
    labels = np.concatenate([np.zeros(300, int), world.shuffled(900)])
    source, adapted, _ = world.stream(fit(), world.draw(labels, 3), labels)
    assert adapted[-300:].mean() > source[-300:].mean() + 0.05


def logistic_head(vectors, labels, **options):
    logistic = LogisticRegression(**options).fit(vectors, labels)
    head = nn.Linear(*logistic.coef_.shape[::-1])
    head.load_state_dict({"weight": torch.tensor(logistic.coef_), "bias": torch.tensor(logistic.intercept_)})
    return nn.Sequential(head)


def test_it_corrects_a_users_head_and_with_no_source_only_if_asked(world):
    taught, labels = np.arange(400) % 10, world.shuffled(900)
    head, vectors = logistic_head(known := world.draw(taught), taught), world.draw(labels, 3)
    for options in ({"source": (known, taught)}, {"method": "mixed"}):
        source, adapted, _ = world.stream(Adapter.wrap(head, device="cpu", **options), vectors, labels)
        assert adapted[-300:].mean() > source[-300:].mean() + 0.05
    blind = Adapter.wrap(head, device="cpu")
    answers = torch.cat([blind.step(batch) for batch in np.split(vectors, 25)])
    torch.testing.assert_close(answers, blind.predict(vectors, adapted=False))
    assert "Give `source`" in blind.health().notices[0]


def test_faint_classes_are_not_given_up_for_the_topics_of_another_domain():
    random, labels = np.random.default_rng(0), np.arange(1440) % 2
    vectors = random.normal(size=(1440, 300)).astype(np.float32)
    vectors[:, 0] += 3 * labels - 1.5
    source, order = (vectors[:720], labels[:720]), 720 + random.permutation(720)
    vectors[720:, 1] += 5 + random.choice([-8, 8], 720)
    head, gains = logistic_head(*source, C=0.01), []
    for method in ("auto", {"name": "auto", "memories": {"prototypes": {"rehearse": False}}}):
        adapter = Adapter.wrap(head, source=source, method=method)
        served = torch.cat([adapter.step(vectors[rows]) for rows in np.split(order, 20)])
        assert adapter.health().alarm
        both = served, adapter.predict(vectors[order], adapted=False)
        gains.append(np.subtract(*(np.mean(each.argmax(1).numpy() == labels[order]) for each in both)))
    assert gains[0] > -0.01
    assert gains[1] < -0.1


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_signals_gains_are_taken_back_but_not_the_levels_of_one_class(channels_last):
    class Loudest(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(4, 4)
            self.head.load_state_dict({"weight": 9 * torch.eye(4), "bias": torch.zeros(4)})

        def forward(self, signals):
            return self.head(signals.abs().mean(1 if channels_last else 2))

    def signals(labels, gains=(1, 1, 1, 1)):
        drawn = (
            torch.randn(len(labels), 4, 64) * ((1 + torch.eye(4)[labels]) * torch.tensor(gains))[..., None]
        )
        return drawn.mT if channels_last else drawn

    torch.manual_seed(0)
    labels = torch.randperm(400) % 4
    adapter = Adapter.wrap(Loudest(), source=(signals(labels), labels))
    for batch in signals(0 * labels).split(40):
        torch.testing.assert_close(adapter.step(batch), adapter.predict(batch, adapted=False))
    adapter.reset()
    drifted = signals(labels, (1.4, 0.5, 1, 1))
    served = torch.cat([adapter.step(batch) for batch in drifted.split(40)])
    assert (adapter.predict(drifted, adapted=False).argmax(1) == labels).float().mean() < 0.8
    assert (served.argmax(1) == labels)[200:].float().mean() > 0.95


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
    assert not any("hold back" in each for each in notices)
    assert not torch.allclose(adapter.predict(vectors), adapter.predict(vectors, adapted=False), atol=1e-3)


def test_the_reason_for_declining_is_the_one_that_holds(fit, world):
    labels = np.repeat(np.arange(300) % 10, 3)
    assert "repeat" in world.stream(fit("method.when=always"), world.draw(labels), labels)[2][0]


@pytest.mark.parametrize("part", ["prototypes", "1"])
def test_a_change_to_a_part_by_name_or_position_keeps_the_default(part):
    config = open_config({"source": "demo/fonts", "backbone": "timm"}, [f"method.memories.{part}.horizon=60"])
    method = plan_source(config).blueprint.method
    assert method.label == "auto → track"
    assert [each.name for each in method.memories] == [
        "moments",
        "prototypes",
        "spectrum",
        "covariances",
        "feedback",
    ]
    assert method.memories[1].component.options.horizon == 60


def test_a_network_without_batch_norm_keeps_its_answers_on_clean_pictures():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()
    network, labels = nn.Sequential(*layers, nn.Linear(32, 3)).eval(), torch.arange(540) % 3
    pictures = torch.randn(3, 3, 8, 8)[labels] + torch.randn(540, 3, 8, 8)
    descent = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(15):
        descent.zero_grad()
        nn.functional.cross_entropy(network(pictures[:180]), labels[:180]).backward()
        descent.step()
    adapter = Adapter.wrap(network, source=(pictures[:180], labels[:180]))
    answers = torch.cat([adapter.step(batch) for batch in pictures[180:].split(36)])
    torch.testing.assert_close(answers, network(pictures[180:]).softmax(1))
