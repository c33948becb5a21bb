"""What an adapter says of its answers: their accuracy, the classes' shares, and samples of no known class."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from torch import nn

from ouda_core import Adapter


def overlapping(count, seed, shares=(0.8, 0.2), signal=1.0):
    """Two classes that the first two of five columns tell apart only in part."""
    random = np.random.default_rng(seed)
    labels = random.choice(2, count, p=shares)
    return random.normal(size=(count, 5)) + signal * np.outer(labels, [1, 1, 0, 0, 0]), labels


@pytest.fixture(scope="module")
def wrapped():
    source = overlapping(3000, 0)
    return Adapter.wrap(LogisticRegression().fit(*source), source=source)


@pytest.fixture
def table(wrapped):
    return wrapped.fork()


def played(adapter, rows, labels, size=100):
    """The probabilities, and the accuracy of the last 500."""
    said = torch.cat([adapter.step(rows[start : start + size]) for start in range(0, len(rows), size)])
    return said, 100 * (said.argmax(1).numpy() == labels)[-500:].mean()


def test_with_no_drift_the_estimate_is_close_and_the_probabilities_are_the_models_own(table):
    assert (table.health().estimated_accuracy, table.health().class_shares) == (None, None)
    rows, labels = overlapping(800, 1)
    said, accuracy = played(table, rows, labels)
    health = table.health()
    assert health.estimated_interval[0] < accuracy < health.estimated_interval[1]
    assert np.ptp(health.estimated_interval) < 10
    assert torch.allclose(said, table.predict(rows, adapted=False), atol=1e-6)
    assert (health.unknown_share, health.notices) == (pytest.approx(0.05, abs=0.03), ())


def test_a_new_mix_of_classes_is_found_although_the_answers_hide_it(table):
    said, accuracy = played(table, *overlapping(800, 1, (0.2, 0.8)))
    health = table.health()
    assert said.argmax(1).float().mean() < 0.45
    assert health.class_shares["1"] == pytest.approx(0.8, abs=0.06)
    assert health.estimated_accuracy == pytest.approx(accuracy, abs=6)
    assert 100 * said.amax(1).mean() > accuracy + 15
    assert health.notices[0].startswith("The mix of classes has changed: `1` is about")


def test_one_part_of_the_source_is_not_taken_for_a_new_mix(table):
    rows, labels = overlapping(4000, 1)
    _, accuracy = played(table, rows[rows[:, 0] > 1], labels[rows[:, 0] > 1])
    health = table.health()
    assert health.class_shares["1"] == pytest.approx(labels[rows[:, 0] > 1].mean(), abs=0.06)
    assert health.estimated_accuracy == pytest.approx(accuracy, abs=4)


def test_the_shares_serve_as_a_prior_only_if_asked(table):
    source, stream = overlapping(1000, 0), overlapping(800, 1, (0.2, 0.8))
    method = {"name": "auto", "memories": {"feedback": {"prior": True}}}
    asked = Adapter.wrap(LogisticRegression().fit(*source), source=source, method=method)
    accuracy = played(asked, *stream)[1]
    assert accuracy > played(table, *stream)[1] + 20
    assert asked.health().estimated_accuracy == pytest.approx(accuracy, abs=5)


def test_repeated_frames_widen_the_interval(wrapped):
    rows, widths = overlapping(600, 1)[0], []
    for stream in (rows, rows[:60].repeat(10, 0)):
        played(adapter := wrapped.fork(), stream, 0, size=7)
        widths.append(np.ptp(adapter.health().estimated_interval))
    assert widths[1] > 2 * widths[0]


def test_labels_show_a_change_of_meaning_and_narrow_the_interval(wrap, draw):
    adapter, (rows, labels) = wrap("source-only"), draw(600, 1)
    changed = np.where(np.arange(600) % 5 < 2, (labels + 1) % 3, labels)
    accuracy = 100 * (adapter.step(rows, ids=range(600)).argmax(1).numpy() == changed).mean()
    assert adapter.health().estimated_accuracy > accuracy + 30
    adapter.learn(range(0, 600, 7), changed[::7])
    few = adapter.health()
    adapter.learn(range(600), changed)
    assert few.estimated_accuracy == pytest.approx(accuracy, abs=8)
    assert np.ptp(adapter.health().estimated_interval) < 0.7 * np.ptp(few.estimated_interval)


def test_far_from_the_source_only_labels_give_an_estimate(wrap, draw):
    adapter, (rows, labels) = wrap("source-only"), draw(200, 1, shift=9.0)
    adapter.step(rows, ids=range(200))
    health = adapter.health()
    assert (health.estimated_accuracy, health.estimated_interval) == (None, None)
    assert "too far from the source" in health.notices[-1]
    adapter.learn(range(200), labels)
    assert adapter.health().estimated_accuracy == pytest.approx(adapter.health().served_accuracy, abs=5)


def features(count, seed, signal=1.0, shift=0.0):
    """Five classes in 256 numbers, and a sixth that the network does not know."""
    random, means = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(6, 256)) / 4
    labels = np.arange(count) % 5
    noise = random.normal(size=(count, 256)) + shift
    return (signal * means[labels] + noise).astype(np.float32), labels, means


@pytest.fixture(scope="module")
def bold():
    """A head that is three times too sure of itself."""
    rows, labels, means = features(600, 1)
    head = nn.Linear(256, 5)
    head.weight.data, head.bias.data = 3 * torch.tensor(means[:5]).float(), torch.zeros(5)
    method = {"memories": ["feedback"], "source_free": True}
    return Adapter.wrap(nn.Sequential(head), source=(rows, labels), method=method)


@pytest.mark.parametrize("size", [50, 500])
def test_under_an_alarm_the_probabilities_are_tempered_and_no_class_changes(bold, size):
    adapter, (rows, labels, _) = bold.fork(), features(500, 2, signal=0.4, shift=np.resize([0.3, -0.3], 256))
    said, accuracy = played(adapter, rows, labels, size)
    own = adapter.predict(rows, adapted=False)
    assert adapter.health().alarm
    assert torch.equal(said.argmax(1), own.argmax(1))
    before, after = (abs(100 * each[50:].amax(1).mean() - accuracy) for each in (own, said))
    assert before > 20
    assert after < before / 2
    assert torch.allclose(adapter.predict(rows[-50:]), said[-50:], atol=1e-4)


def test_a_networks_unknown_samples_score_high_and_raise_a_notice(bold):
    adapter, (rows, labels, means) = bold.fork(), features(400, 2)
    other = np.arange(400) % 3 == 0
    rows[other] += means[5] - means[labels[other]]
    reply = adapter.answer(rows)
    assert (reply.unknown[other] > 1).float().mean() > 0.7 > 0.1 > (reply.unknown[~other] > 1).float().mean()
    assert reply.classes == [str(each) for each in reply.probabilities.argmax(1).tolist()]
    assert any(each.startswith("Many samples are unlike") for each in adapter.health().notices)


def test_a_tables_unknown_row_scores_high_however_sure_its_answer_and_also_when_repeated(wrap, draw):
    adapter, rows = wrap(), np.float32([[3, 0, 0, 0, 0, 0], [6, 0, 0, 4, -4, 4]])
    first, again = (adapter.answer(rows, ids=["usual", "odd"]) for _ in range(2))
    assert first.probabilities[1, 0] > first.probabilities[0, 0]
    assert first.unknown[0] < 0.5 < 2 < first.unknown[1]
    assert torch.allclose(first.unknown, again.unknown)
    assert adapter.answer(rows[:0]).unknown.shape == (0,)


def test_a_corrected_drift_makes_no_sample_unknown(wrap, draw):
    rows = draw(600, 1, shift=[0, 0, 0, 0, 5, 0])[0]
    shares = []
    for method in ("auto", "source-only"):
        played(adapter := wrap(method), rows, 0, size=50)
        shares.append(adapter.health().unknown_share)
    assert shares[0] < 0.12 < 0.8 < shares[1]


def test_without_a_source_nothing_is_estimated_until_one_is_given(network, draw, tmp_path):
    adapter = Adapter.wrap(network)
    assert adapter.answer(draw(50, 1)[0]).unknown.isnan().all()
    health = adapter.health()
    assert (health.estimated_accuracy, health.class_shares, health.unknown_share) == (None, None, None)
    adapter.save(tmp_path / "m.ouda")
    loaded = Adapter.load(tmp_path / "m.ouda", module=network, source=draw(100, 0))
    loaded.step(draw(50, 2)[0])
    assert loaded.health().estimated_accuracy > 85


def test_a_forest_that_knows_its_rows_is_not_taken_to_be_too_bold(draw):
    (source, known), (rows, labels) = draw(600, 0), draw(500, 1)
    forest = RandomForestClassifier(20, max_features=1, random_state=0).fit(source, known)
    said, accuracy = played(adapter := Adapter.wrap(forest, source=(source, known)), rows, labels, 500)
    assert 100 * said.amax(1).mean() < accuracy - 8
    assert adapter.health().estimated_accuracy == pytest.approx(accuracy, abs=6)
