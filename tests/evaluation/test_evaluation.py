"""A run's figures against values worked out again from an adapter's answers."""

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score

from ouda_core import Adapter, UserError
from ouda_core.evaluation.scores import nuclear_norm
from ouda_core.support.rows import held, joined
from ouda_plugins.discrepancies.mmd import Mmd


@pytest.fixture
def config(vectors):
    """Steps so large that the five accuracies differ."""
    vectors["backbone"] |= {"learning_rate": 0.01, "batch_size": 36, "label_smoothing": 0.1}
    vectors["method"] = {
        "aligners": [{"name": "mcc", "weight": 1, "temperature": 2.5}],
        "memories": [{"name": "sfd", "weight": 1}],
        "iterations": 4,
        "statistics": "source",
        "optimizer": {"learning_rate": 0.2},
    }
    vectors["stream"]["batch_size"] = 7
    return vectors


def percent(right):
    return 100 * np.mean(right)


def streamed_batches(finished):
    order = np.array([int(row["sample"]) for row in finished.predictions])
    return np.split(order, np.cumsum([step["samples"] for step in finished.steps])[:-1])


@pytest.mark.parametrize("held_out", [False, True])
def test_the_five_accuracies(run, config, data, held_out):
    finished = run(config, "evaluate_every=1", *[f"test={data / 'test.npz'}"] * held_out)
    inputs, labels = np.load(config["target"]).values()
    evaluated, truth = np.load(data / "test.npz").values() if held_out else (inputs, labels)
    adapter = Adapter.fit(config)

    def answers(samples):
        return adapter.predict(samples).argmax(1).numpy()

    source_only, on_target = answers(evaluated), answers(inputs)
    seen, unseen, online, along = [], [], [], []
    for rows, step in zip(streamed_batches(finished), finished.steps, strict=True):
        seen += rows.tolist()
        unseen += answers(inputs[rows]).tolist()
        online += adapter.step(inputs[rows]).argmax(1).tolist()
        along.append(percent(answers(evaluated) == truth))
        assert step["accuracy"] == pytest.approx(along[-1])
        assert step["seen_accuracy"] == pytest.approx(percent(answers(inputs[seen]) == labels[seen]))
    expected = {
        "source_only": percent(source_only == truth),
        "unseen": percent(unseen == labels[seen]),
        "online": percent(online == labels[seen]),
        "last": along[-1],
        "mean": np.mean(along),
    }
    assert len(set(expected.values())) >= 4
    assert finished.result["accuracy"] == pytest.approx(expected)
    assert finished.result["evaluated_on"] == ("test" if held_out else "stream")
    assert [int(row["prediction"]) for row in finished.predictions] == online
    assert [int(row["source_prediction"]) for row in finished.predictions] == on_target[seen].tolist()


def test_balanced_accuracy_and_recall_count_the_classes_that_occur(run, config, tmp_path):
    inputs, labels = np.load(config["target"]).values()
    rows = [*np.flatnonzero(labels == 0), *np.flatnonzero(labels == 2)[:3]]
    np.savez(tmp_path / "skewed.npz", x=inputs[rows], y=labels[rows])
    finished = run(config, f"target={tmp_path / 'skewed.npz'}", "stream.name=ordered", "method.iterations=0")
    answers = np.array([int(row["prediction"]) for row in finished.predictions])
    result = finished.result
    assert result["recall"]["online"] == pytest.approx(
        {"0": percent(answers[:8] == 0), "2": percent(answers[8:] == 2)}
    )
    balanced = 100 * balanced_accuracy_score(labels[rows], np.where(answers == 1, 2 - labels[rows], answers))
    assert result["balanced_accuracy"]["online"] == pytest.approx(balanced)
    assert result["accuracy"]["online"] != pytest.approx(balanced)


def test_a_long_stream_is_evaluated_at_most_25_times(run, vectors):
    steps = run(vectors, "method=source-only", "stream={name: epochs, epochs: 3, batch_size: 1}").steps
    assert [step["step"] for step in steps if "accuracy" in step] == list(range(3, 73, 3))


def test_drift_and_monitors(run, config, monkeypatch):
    """The data is smaller than the probes, so they hold all of it, as the snapshots do."""
    monkeypatch.setattr("ouda_core.evaluation.details.in_planes", lambda features, _: features)
    finished = run(config, "stream.batch_size=12", "snapshots=[0, 1, 2]", "monitor=[mmd]")
    kept, labels = finished.details, np.load(config["source"])["y"]
    for number, step in enumerate(finished.steps, 1):
        source, target = kept[f"step.{number}.source"], kept[f"step.{number}.target"]
        since_fitting, in_this_step = (
            source - kept["step.0.source"],
            target - kept[f"step.{number - 1}.target"],
        )
        assert step["source_drift"] == pytest.approx(since_fitting.square().sum().item() / 36, rel=1e-4)
        assert step["target_drift"] == pytest.approx(in_this_step.square().sum().item() / 24, rel=1e-4)
        distance = float(Mmd()(source, kept[f"step.{number}.batch"]))
        assert step["discrepancies"] == pytest.approx({"mmd": distance}, abs=1e-5)
    drift = np.mean([step["source_drift"] for step in finished.steps])
    assert finished.result["drift"]["source"] == pytest.approx(drift)
    assert drift > 0
    adapter, inputs = finished.adapter, np.load(config["source"])["x"]
    now, before = (adapter.predict(inputs, adapted=each).argmax(1).numpy() for each in (True, False))
    assert finished.steps[-1]["estimates"] == pytest.approx(
        {"source_error": np.mean(now != labels), "source_disagreement": np.mean(now != before)}
    )


def test_the_estimates_of_a_recalled_reference(run, vectors):
    estimates = run(vectors, "method=sdaup", "method.head=frozen", "monitor=[swd]").steps[0]["estimates"]
    assert estimates["sample_term"] == pytest.approx(36**-0.5 + 3 * 8**-0.5)
    assert estimates["recalled_error"] == 0
    assert estimates["source_to_recalled"]["swd"] > 0
    assert estimates["target_to_recalled"]["swd"] > 0


def test_a_monitor_must_compare_samples(run, vectors):
    with pytest.raises(UserError, match=r"monitor\.0: `generator` compares generators"):
        run(vectors, "monitor=[generator]")


def test_the_nuclear_norm_by_hand():
    assert nuclear_norm(torch.eye(2).repeat(3, 1)) == pytest.approx(1)
    assert nuclear_norm(torch.full((6, 2), 0.5)) == pytest.approx(0.5)


def test_several_targets_are_numbered_as_one():
    rows = joined([held(part) for part in torch.arange(9).split([2, 4, 3])])
    assert rows.take(np.array([8, 0, 5, 2, 8, 1, 6])).tolist() == [8, 0, 5, 2, 8, 1, 6]
