"""`step` with ids, and `learn`."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from ouda_core import Adapter, UserError
from ouda_core.serving.monitors.fallback import RISK, Challenge
from ouda_core.serving.quality import Comparison

SHIFT = [4, 0, 0, 1, 1, 1]


def test_labels_score_the_answers_as_they_were_served(wrap, draw, feed):
    adapter, (rows, labels) = wrap(), draw(200, 1, shift=SHIFT)
    served = feed(adapter, rows, labels)
    source = adapter.predict(rows, adapted=False).argmax(1).numpy()
    health = adapter.health()
    assert health.labelled == 180
    assert health.served_accuracy == pytest.approx(100 * (served == labels)[:180].mean())
    assert health.source_accuracy == pytest.approx(100 * (source == labels)[:180].mean())
    assert (
        0
        < health.gain_interval[0]
        < health.served_accuracy - health.source_accuracy
        < health.gain_interval[1]
    )


def test_the_interval_is_bonett_and_prices():
    # (30 + 1 − 10 − 1) / 102 ± 1.96 √((42 / 102 − (20 / 102)²) / 102)
    assert Comparison(50, 30, 10, 10).gain_interval == pytest.approx((7.751, 31.465), abs=1e-3)


def test_the_sequential_test_rarely_errs_however_often_it_is_asked():
    def ever_succeeds(wins):
        challenge = Challenge()
        return any((challenge := challenge.after(2 * won - 1)).succeeds for won in wins)

    random = np.random.default_rng(0)
    assert np.mean([ever_succeeds(random.random(150) < 0.5) for _ in range(200)]) <= RISK
    assert ever_succeeds([True] * 11)
    # Five hundred losses in a row do not hide a change that follows them.
    assert ever_succeeds([False] * 500 + [True] * 22)


def test_harm_switches_to_the_source_model_and_help_switches_back(wrap, draw, feed):
    adapter, (rows, labels) = wrap("bn"), draw(600, 1, (1, 0, 0))
    served = feed(adapter, rows, labels, every=2)
    source = adapter.predict(rows, adapted=False)
    assert adapter.health().fallback
    assert (served[:20] == 0).mean() < 0.6
    assert (served[200:] == source.argmax(1).numpy()[200:]).all()
    assert torch.equal(adapter.predict(rows), source)
    assert adapter.export()["0.running_mean"].tolist() == [1, 1, 1, 0, 0, 0]

    rows, labels = draw(600, 2, shift=SHIFT)
    served = feed(adapter, rows, labels, every=2, first_id=1000)
    assert not adapter.health().fallback
    assert (served == labels)[300:].mean() > 0.9


def test_during_a_fallback_labels_score_the_source_models_answers_which_were_served(wrap, draw, feed):
    adapter, (rows, labels) = wrap("bn"), draw(400, 1, (1, 0, 0))
    served = feed(adapter, rows, labels)
    assert adapter.health().fallback
    assert adapter.health().served_accuracy == pytest.approx(100 * (served == labels)[:380].mean())
    assert adapter.health().served_accuracy > 100 * (feed(wrap("bn"), rows) == labels).mean() + 20


def test_the_switch_is_announced(wrap, draw):
    adapter, (rows, labels) = wrap("bn"), draw(100, 1, (1, 0, 0))
    adapter.step(rows, ids=range(100))
    adapter.learn(range(100), labels)
    assert adapter.notices == [
        "the labels show that adaptation does harm, so the source model's answers are served"
    ]


def test_labels_teach_what_no_unlabelled_method_can_see(wrap, draw, feed):
    rows, labels = draw(800, 1)
    swapped = np.array([1, 0, 2])[labels]
    assert (feed(wrap(), rows) == swapped)[400:].mean() < 0.4
    assert (feed(wrap(), rows, swapped, every=4) == swapped)[400:].mean() > 0.8


def test_ids_alone_change_no_answer(wrap, draw):
    plain, keeping = wrap(), wrap()
    for number, batch in enumerate(np.split(draw(100, 1, shift=SHIFT)[0], 5)):
        assert torch.equal(plain.step(batch), keeping.step(batch, ids=range(20 * number, 20 * number + 20)))


@pytest.mark.parametrize(
    "ids", [["7", "8"], np.array([7.0, 8.0]), torch.tensor([7, 8]), pd.Series([7, 8], [1, 0])]
)
@pytest.mark.parametrize(
    "labels", [["cat", "eel"], torch.tensor([0, 2]), pd.Series(["cat", "eel"], dtype="category")]
)
def test_ids_and_labels_come_in_any_form(ids, labels, wrap):
    adapter = wrap("source-only")
    adapter.step(3 * torch.eye(6)[[0, 2]], ids=[7, 8])
    adapter.learn(ids, labels)
    assert (adapter.notices, adapter.health().labelled, adapter.health().served_accuracy) == ([], 2, 100)


def test_unknown_expired_and_repeated_ids_are_reported_and_the_rest_is_used(wrap, draw):
    adapter, (rows, labels) = wrap(), draw(8, 1)
    adapter.max_pending = 5
    adapter.step(rows, ids=list("abcdefgh"))
    adapter.learn(["h"], labels[7:])
    adapter.learn(["a", "x", "h", "g", "g", "f"], [0, 0, 0, labels[6], 0, labels[5]])
    assert [
        (notice.split(",")[0].split(":")[0], notice.rpartition(": ")[2]) for notice in adapter.notices
    ] == [
        ("2 of the ids have had a label already", "`h`, `g`"),
        ("1 of the ids have expired", "`a`"),
        ("1 of the ids are unknown", "`x`"),
    ]
    assert adapter.health().labelled == 3
    adapter.step(rows[:2], ids=["d", "h"])
    assert adapter.notices == [
        "1 of the ids already wait for a label, which will score their first answer: `d`"
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda each: each.learn([0, 1], ["cat", "cow"]), "the label 'cow' is unknown"),
        (lambda each: each.learn([0, 1], [0, 3]), "a position from 0 to 2"),
        (lambda each: each.learn([0, 1], [0]), "2 samples came with 1"),
        (lambda each: each.learn("01", "cat"), "ids: give a list"),
        (lambda each: each.learn([0, 1], np.eye(3)[:2]), "is unknown"),
        (lambda each: each.learn([0, pd.NA], [0, 0]), "one is missing"),
        (lambda each: each.learn(np.array([[0], [1]]), [0, 0]), "a text or a number"),
        (lambda each: each.learn(pd.DataFrame({"id": [0]}), [0]), "ids: give a list"),
        (lambda each: each.learn([0, None], [0, 0]), "one is missing"),
        (lambda each: each.step(torch.ones(2, 6), ids=[5]), "2 samples came with 1"),
        (lambda each: setattr(each, "max_pending", -1), "0 or more"),
    ],
)
def test_a_refused_call_changes_nothing(call, message, wrap, same):
    adapter = wrap()
    adapter.step(torch.eye(6)[:2], ids=[0, 1])
    before = adapter.state_dict()
    with pytest.raises(UserError, match=message):
        call(adapter)
    assert same(before, adapter.state_dict())


def test_what_waits_is_bounded_and_saved(wrap, network, draw, tmp_path, same):
    adapter, (rows, labels), sizes = wrap(), draw(50, 1, shift=SHIFT), []
    adapter.max_pending = 100
    for start in range(1000, 1400, 50):
        adapter.step(rows, ids=range(start, start + 50))
        sizes.append(sum(each.numel() for key, each in adapter.state_dict().items() if "pending" in key))
    assert sizes[0] < sizes[3] == sizes[-1]
    adapter.learn(range(1300, 1310), labels[:10])
    adapter.save(tmp_path / "m.ouda")
    loaded = Adapter.load(tmp_path / "m.ouda", module=network)
    for each in (adapter, loaded):
        each.learn(range(1250, 1400), np.tile(labels, 3))
    assert (loaded.max_pending, loaded.notices, loaded.health().labelled) == (100, adapter.notices, 100)
    assert same(adapter.state_dict(), loaded.state_dict())


@pytest.mark.parametrize("names", [[1, 2, 3], ["a", "b", "c"]])
@pytest.mark.parametrize("kind", ["fit", "estimator"])
def test_a_number_means_what_it_meant_in_the_source_or_else_a_position(names, kind, draw):
    rows, labels = draw(150, 0)
    source = rows, np.array(names)[labels]
    if kind == "fit":
        adapter = Adapter.fit({"source": source}, "backbone.iterations=1")
    else:
        adapter = Adapter.wrap(LogisticRegression().fit(*source), source=source)
    adapter.step(3 * np.eye(3, 6), ids=range(3))
    adapter.learn(range(3), names if names[0] == 1 else [0, 1, 2])
    assert adapter.health().served_accuracy == 100


def test_neighbours_that_share_their_errors_widen_the_interval():
    random = np.random.default_rng(0)
    served, source = random.random((2, 200)) < 0.6
    alone = np.ptp(Comparison().after(served, source).gain_interval)
    repeated = np.ptp(Comparison().after(served.repeat(10), source.repeat(10)).gain_interval)
    assert repeated == pytest.approx(alone, rel=0.2)


def test_the_probabilities_are_scored_as_scikit_learn_would(draw):
    (rows, labels), (known, classes) = (
        draw(400, 1, (1, 1, 0), shift=[1, 0, 0, 0, 0, 0]),
        draw(200, 0, (1, 1, 0)),
    )
    adapter = Adapter.wrap(LogisticRegression().fit(known[:, 1:], classes), method="source-only")
    said = adapter.step(rows[:, 1:], ids=range(400))[:, 1].double().numpy()
    for part in np.split(np.random.default_rng(0).permutation(400), 2):
        adapter.learn(part, labels[part])
    health, (true, expected) = adapter.health(), calibration_curve(labels, said, n_bins=10)
    counts = np.histogram(said, np.linspace(0, 1, 11))[0]
    assert health.served_log_loss == health.source_log_loss == pytest.approx(log_loss(labels, said), abs=1e-3)
    assert health.served_auc == pytest.approx(roc_auc_score(labels, said), abs=1e-3)
    assert health.served_calibration_error == pytest.approx(
        counts[counts > 0] @ abs(true - expected) / 4, abs=0.1
    )


def test_the_fallback_can_judge_by_log_loss_which_a_file_keeps(network, draw, tmp_path):
    (plugin := tmp_path / "timid.py").write_text(
        "from ouda_core import Entry, Memory, hookimpl\n"
        "class Timid(Memory):\n"
        "    seen = 0\n"
        "    def observe(self, model, target, answer): self.seen = 1\n"
        "    def refine(self, model, target, answer): return answer.logits / (1 + 50 * bool(self.seen))\n"
        "@hookimpl\n"
        "def ouda_register(): return [Entry('memory', 'timid', Timid, 'Doubts.')]\n"
    )
    adapter = Adapter.wrap(network, method={"memories": ["timid"], "source_free": True}, plugins=[plugin])
    (rows, labels), strict = draw(100, 1), adapter.fork()
    strict.fallback_by = "log_loss"
    strict.reset()
    strict.save(tmp_path / "m.ouda")
    strict = Adapter.load(tmp_path / "m.ouda", module=network, plugins=[plugin])
    for each in (adapter, strict):
        each.step(rows, ids=range(100))
        each.learn(range(100), labels)
    assert (adapter.health().fallback, strict.health().fallback) == (False, True)
    with pytest.raises(UserError, match="`accuracy` or `log_loss`"):
        adapter.fallback_by = "auc"


def test_labels_of_other_classes_are_skipped_if_asked_but_not_gaps(wrap):
    adapter = wrap()
    adapter.step(3 * torch.eye(6)[:3], ids=list("abc"))
    with pytest.raises(UserError, match="a label is missing"):
        adapter.learn(list("abc"), ["cat", "cow", None], skip_unknown=True)
    told = adapter.learn(list("abc"), ["cat", "cow", "eel"], skip_unknown=True)
    assert told == ["1 of the labels are of classes that the model lacks, and skipped: `cow`"]
    assert (adapter.health().labelled, adapter.health().served_accuracy) == (2, 100)
    assert len(adapter.learn(["b"], [7], skip_unknown=True)) == 1
