"""`replay`, in Python and as a command, and the verdicts that it draws."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from ouda_core import Adapter, UserError
from ouda_core.replay.playing import Played, Track
from ouda_core.replay.verdict import Judgement

CLASSES = np.array(["<b>idle", "=busy", "worn"])


def readings(count, seed, offset=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % 3
    values = 4 * np.eye(3)[labels] + random.normal(size=(count, 3)) + [offset, 0, 0]
    return pd.DataFrame(values, columns=["heat", "pressure", "flow"]), CLASSES[labels]


SOURCE, (LOG, TRUTH) = readings(300, 0), readings(216, 1, offset=30)


@pytest.fixture(scope="module")
def adapter():
    return Adapter.wrap(LogisticRegression().fit(*SOURCE), source=SOURCE)


def by_hand(adapter, rows, truth):
    adapter = adapter.fork()
    answers = [adapter.step(rows[start : start + 36]).argmax(1) for start in range(0, len(rows), 36)]
    return CLASSES[np.concatenate(answers)] == truth


def test_it_scores_what_a_loop_would_have_served_and_changes_nothing(adapter, same):
    (used := adapter.fork()).step(readings(60, 2, offset=-30)[0])
    before = used.state_dict()
    source, auto, mixed = used.replay(LOG, TRUTH, methods=["auto", "mixed"]).rows(named=True)
    assert auto["accuracy"] == pytest.approx(100 * by_hand(adapter, LOG, TRUTH).mean())
    assert source["accuracy"] == pytest.approx(100 / 3)
    assert (auto["recommended"], mixed["verdict"], auto["late_labels"]) == (True, "better", 0)
    assert used.notices[-1].startswith("Use `auto`: on this log it gains")
    assert same(before, used.state_dict())


def test_labels_reach_no_method_unless_asked(adapter):
    wrong = np.roll(TRUTH, 1)
    unlabelled, scored = (adapter.replay(LOG, each).row(1, named=True) for each in (None, wrong))
    assert [scored[key] for key in ("changed", "estimated_accuracy")] == [
        unlabelled[key] for key in ("changed", "estimated_accuracy")
    ]
    assert (unlabelled["accuracy"], unlabelled["evidence"]) == (None, "estimate")
    some = [name if row % 2 else None for row, name in enumerate(TRUTH)]
    assert adapter.replay(LOG, some, label_delay=50)["late_labels"].to_list() == [0, 83]
    assert "not unsupervised" in adapter.notices[-2]


def test_each_key_is_a_stream_of_its_own(adapter):
    (calm, calm_truth), order = readings(216, 2), np.arange(432).reshape(2, -1).T.ravel()
    rows, truth = pd.concat([LOG, calm]).iloc[order], np.r_[TRUTH, calm_truth][order]
    table = adapter.replay(rows.to_dict("records"), truth, keys=["old", "new"] * 216)
    expected = np.r_[by_hand(adapter, LOG, TRUTH), by_hand(adapter, calm, calm_truth)]
    assert table["accuracy"][1] == pytest.approx(100 * expected.mean())


def test_with_no_drift_it_keeps_the_source_model(adapter):
    assert adapter.replay(readings(100, 3)[0])["recommended"].to_list() == [True, False]
    assert adapter.notices[-1].startswith("Keep the source model")


@pytest.mark.slow
def test_a_network_replays_methods_that_descend(fit, made):
    adapter, log = fit("mcc-sfd"), np.load(made / "target.npz")
    with pytest.raises(UserError, match="give the source"):
        adapter.replay(log["x"])
    methods = ["mcc-sfd", {"name": "mcc-sfd", "iterations": 2}, "source-only"]
    table = adapter.replay(log["x"], log["y"], methods=methods, source=made / "source.npz", batch_size=41)
    assert len(set(table["method"])) == 3
    assert table["accuracy"][2] == pytest.approx(
        100 * np.mean(adapter.step(log["x"]).numpy().argmax(1) == log["y"])
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"X": []}, "give the log's samples"),
        ({"y": TRUTH[:5]}, "216 samples came with 5"),
        ({"y": ["lost"] * 216}, "'lost' is unknown"),
        ({"methods": ["source-only"]}, "at least one"),
        ({"methods": ["mixd"]}, "did you mean `mixed`"),
        ({"batch_size": 0}, "1 or more"),
    ],
)
def test_bad_input_is_refused(adapter, arguments, cause):
    with pytest.raises(UserError, match=cause):
        adapter.replay(**{"X": LOG} | arguments)


def judged(labels, *answers, drift=0):
    tracks = [Track(name, len(labels)) for name in ("source-only", "first", "second")[: len(answers)]]
    for track, each in zip(tracks, answers, strict=True):
        track.answers[:], track.drift[:] = each, drift
    return Judgement(Played(("common", "rare"), tracks, np.array(labels), [np.arange(len(labels))], {}, []))


def test_scenes_of_a_video_are_not_taken_for_independent_frames():
    """Both models are right on 70% of 20 scenes, so any clear verdict is a false one."""
    random, clear = np.random.default_rng(0), 0
    for _ in range(100):
        labels = random.integers(2, size=20)
        answers = (np.repeat(labels ^ (random.random(20) < 0.3), 50) for _ in range(2))
        clear += judged(np.repeat(labels, 50), *answers).rows[1].verdict in (
            "better",
            "worse",
            "trades classes",
        )
    assert clear <= 10


def test_a_drift_late_in_the_log_is_evidence_and_one_scene_is_not():
    labels, late = np.random.default_rng(0).integers(2, size=2000), np.arange(2000) >= 1600
    assert judged(labels, np.where(late, 0, labels), labels, drift=2 * late).rows[1].verdict == "better"
    labels[late] = 1
    assert judged(labels, np.where(late, 0, labels), labels, drift=2 * late).rows[1].verdict == "too thin"


def test_the_recommendations():
    random = np.random.default_rng(0)
    labels = (random.random(2000) < 0.1).astype(int)
    poor, fair, good = (labels ^ (random.random(2000) < errors) for errors in (0.3, 0.2, 0.1))
    assert judged(labels, poor, fair, good).recommendation.startswith("Use `second`")
    assert judged(labels, poor, good, np.r_[labels[:9], good[9:]]).recommendation.startswith("Use `first`")
    assert judged(labels, good, poor).recommendation.endswith("and `first` did harm.")
    assert judged(labels, fair, 0 * labels).recommendation.endswith("by giving up `rare`.")
    thin = judged(labels[:40], np.r_[1 - labels[:2], labels[2:40]], labels[:40])
    assert thin.recommendation.startswith("The evidence is too thin: 40 labelled")
    assert not any(row.recommended for row in thin.rows)
    assert judged([-1] * 2000, poor, good).rows[1].verdict == "too thin"


@pytest.mark.slow
def test_the_command_writes_a_page(cli, rows):
    SOURCE[0].assign(label=SOURCE[1]).to_csv("source.csv", index=False)
    LOG.assign(label=TRUTH).to_csv("log.csv", index=False)
    cli("fit", "source=source.csv", "backbone.iterations=20", "--out", "model.ouda")
    job = ("replay", "model.ouda", "log.csv", "--method", "auto", "--method", "{name: mixed}", "--out", "out")
    assert cli(*job).out.splitlines()[-1].startswith("Use `auto`")
    expected = Adapter.load("model.ouda").replay(LOG, TRUTH)["accuracy"]
    assert [float(row["accuracy"]) for row in rows("out/replay.csv")[:2]] == pytest.approx(
        list(expected), abs=0.05
    )
    page = Path("out/index.html").read_text(encoding="utf-8")
    assert (page.count("<img"), "<b>idle" in page, "&lt;b&gt;idle" in page) == (4, False, True)
    assert "--overwrite" in cli(*job, status=2).err

    LOG.assign(label=TRUTH, device=[7, 8.0] * 108).to_csv("devices.csv", index=False)
    assert "in 2 streams" in cli("replay", "model.ouda", "devices.csv", "--by", "device", "--out", "by").out
    expected = Adapter.load("model.ouda").replay(LOG, TRUTH, keys=[7, 8] * 108)["accuracy"][1]
    assert float(rows("by/replay.csv")[1]["accuracy"]) == pytest.approx(expected, abs=0.05)

    keys = rows("by/keys.csv")
    assert sorted((each["key"], each["samples"]) for each in keys) == [("7", "108"), ("8", "108")]
    assert np.mean([float(each["auto → track"]) for each in keys]) == pytest.approx(expected, abs=0.05)

    pd.DataFrame({"sample": range(0, 216, 3), "label": TRUTH[::3]}).to_csv("checked.csv", index=False)
    assert (
        "72 labels were also handed in"
        in cli(*job, "--labels", "checked.csv", "label_delay=9", "--overwrite").out
    )
