"""A target in which only some samples have a label."""

import json
import re

import numpy as np
import pytest

QUICK = ("source=s.csv", "backbone.iterations=40")


@pytest.fixture
def truth(tmp_path):
    """Writes a source, and a target whose first batch and every third row have no label."""
    random = np.random.default_rng(0)
    classes = np.array(["mug", "pen"] * 45)
    kept = np.where((np.arange(90) < 36) | (np.arange(90) % 3 == 0), "NA", classes)
    for name, labels in (("s.csv", classes), ("t.csv", kept)):
        values = random.normal(size=(90, 2)) + (classes == "pen")[:, None]
        lines = (f"{a},{b},{label}\n" for (a, b), label in zip(values, labels, strict=True))
        (tmp_path / name).write_text("a,b,label\n" + "".join(lines))
    return kept


def accuracy(answers, truth):
    return 100 * np.mean(
        [row["prediction"] == label for row, label in zip(answers, truth, strict=True) if label != "NA"]
    )


def test_adapt_answers_all_and_predict_scores_the_labelled(cli, rows, truth):
    cli("fit", *QUICK, "--out", "m.ouda")
    cli("adapt", "m.ouda", "t.csv", "--out", "a.csv")
    said = cli("predict", "m.ouda", "t.csv", "--out", "p.csv").out
    assert len(rows("a.csv")) == 90
    assert re.search(rf"adapted\W+{accuracy(rows('p.csv'), truth):.1f}", said)
    assert "the 36 of 90 samples" in said


def test_a_run_scores_the_labelled(cli, rows, truth, tmp_path):
    assert "the 36 of 90 samples" in cli("run", *QUICK, "target=t.csv", "--out", "run").out
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert result["accuracy"]["online"] == pytest.approx(accuracy(rows("run/predictions.csv"), truth))
    first, *_, last = map(json.loads, (tmp_path / "run/steps.jsonl").read_text().splitlines())
    assert (first["labelled"], "seen_accuracy" in first) == (0, False)
    assert last["seen_accuracy"] == pytest.approx(result["accuracy"]["last"])
    cli("report", "run")


def test_visits_count_the_labelled(cli, truth, tmp_path):
    cli("run", *QUICK, "target=[t.csv, s.csv]", "stream=continual", "--out", "run")
    visits = json.loads((tmp_path / "run/result.json").read_text())["visits"]
    assert [visit["samples"] for visit in visits] == [36, 90]


def test_what_needs_every_label_is_refused(cli, truth):
    refusal = cli("fit", "source=t.csv", "--out", "m.ouda", status=2).err
    assert "line 2, column `label`: `NA` means no label" in " ".join(refusal.split())
    refusal = cli("run", *QUICK, "target=t.csv", "stream=sorted", "--out", "run", status=2).err
    assert "without a label" in " ".join(refusal.split())
