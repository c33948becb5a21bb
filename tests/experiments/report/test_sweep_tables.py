from types import SimpleNamespace

import pytest

from ouda_core.experiments.report import protocols
from ouda_core.experiments.report.comparison import conditions


def test_cells_are_mean_and_deviation_and_the_average_is_taken_within_each_seed(sweep, parts):
    for seed, (first, second) in enumerate([(60, 90), (70, 80), (80, 70)]):
        sweep.add("A→W", "m", seed, last=first, baseline=50 + seed)
        sweep.add("W→A", "m", seed, last=second, baseline=40, source_used=True)
    tables = parts(sweep.path)
    table = tables["accuracy-last"]
    assert table.header == ["method", "A→W", "W→A", "average", "gain"]
    assert [row[:-1] for row in table.texts] == [
        ["source only", "51.0 ± 1.0", "40.0 ± 0.0", "45.5 ± 0.5"],
        ["m", "70.0 ± 10.0", "80.0 ± 10.0", "75.0 ± 0.0"],
    ]
    assert "protocol: last; stream: shuffled; source data: used" in table.caption
    assert tables["accuracy-mean"].texts[1][1] == "69.0 ± 10.0"
    assert [row[1] for row in tables["balanced-last"].texts] == ["46.0 ± 1.0", "65.0 ± 10.0"]
    assert tables["classes-W→A"].texts[1][1:] == ["80.0 ± 10.0", "70.0 ± 10.0", "75.0 ± 10.0"]
    assert [tables[f"drift-{side}"].texts[0][1] for side in ("source", "target")] == ["1 ± 0", "2 ± 0"]


def test_an_incomplete_row_is_marked_and_has_no_average(sweep, parts):
    for seed in (0, 1):
        sweep.add("t", "whole", seed, last=60)
        sweep.add("u", "whole", seed, last=70)
        sweep.add("t", "one task", seed, last=99)
        sweep.add("t", "broken", seed, last=80)
    sweep.add("u", "broken", 0, last=80)
    (sweep.plan("u", "broken", 1) / "error.txt").write_text(
        'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nKeyError: 3\n'
    )
    sweep.add("t", "one seed", last=10, source_used=False)
    sweep.add("u", "one seed", last=20, source_used=False)
    sweep.plan("t", "waiting")
    (sweep.add("t", "torn", last=1) / "result.json").write_text("{")
    tables = parts(sweep.path)
    assert tables["accuracy-last"].texts[1:] == [
        ["whole", "used", "60.0 ± 0.0", "70.0 ± 0.0", "65.0 ± 0.0", "+15.0 [+15.0, +15.0]"],
        ["one task", "used", "99.0 ± 0.0", "–", "–", "–"],
        ["broken", "used", "80.0 ± 0.0", "80.0 (1 of 2)", "–", "–"],
        ["one seed", "not used", "10.0 (1 seed)", "20.0 (1 seed)", "15.0 (1 seed)", "-35.0 (1 seed)"],
    ]
    failed, torn, waiting = tables["unfinished"].texts
    assert failed == ["failed", "u", "broken", "1", "trials/9", "KeyError: 3"]
    assert (torn[0], waiting[0]) == ("unreadable", "pending")


def test_a_task_with_no_result_yet_withholds_the_average(sweep, parts):
    sweep.add("t", "m", last=60)
    sweep.plan("u", "m")
    assert parts(sweep.path)["accuracy-last"].texts[1][1:] == ["60.0", "–", "–", "–"]


def test_each_method_stands_under_its_own_baseline(sweep, parts):
    sweep.add("t", "source-only", last=50)
    sweep.add("t", "a", last=60)
    sweep.add("t", "b", last=70, baseline=65)
    sweep.add("t", "c", last=80)
    assert [(row[0], row[1]) for row in parts(sweep.path)["accuracy-last"].texts] == [
        ("source only (before a and others)", "50.0"),
        ("a", "60.0"),
        ("c", "80.0"),
        ("source only (before b)", "65.0"),
        ("b", "70.0"),
    ]


def test_baselines_are_named_by_the_setting_that_differs(sweep, parts):
    for method, baseline, augment in (("a", 50, "true"), ("b", 65, "false"), ("c", 66, "false")):
        config = (
            f"backbone: {{name: cnn, augment: {augment}}}\nstream: {{name: shuffled, batch_size: {baseline}}}"
        )
        (sweep.add("t", method, last=70, baseline=baseline) / "config.yaml").write_text(config)
    assert [row[0] for row in parts(sweep.path)["accuracy-last"].texts[::2]] == [
        "source only (backbone.augment=true)",
        "source only (backbone.augment=false, before b)",
        "source only (backbone.augment=false, before c)",
    ]


def test_the_worst_gain_and_the_time_of_a_step(sweep, parts):
    sweep.add("t", "m", last=1, timings={"steps": 0.5})
    sweep.add("u", "m", last=1, accuracy={"source_only": 50, "online": 35, "last": 1})
    tables = parts(sweep.path)
    assert tables["gain-online"].texts == [["m", "+20.0", "-5.0", "+7.5", "-5.0"]]
    assert tables["step-time"].texts == [["m", "250", "–"]]


@pytest.mark.parametrize(("gap", "rows"), [(5e-7, 1), (1e-4, 2)], ids=["rounding", "one sample in a million"])
def test_baselines_are_told_apart_beyond_rounding(sweep, parts, gap, rows):
    sweep.add("t", "a", last=60)
    sweep.add("t", "b", last=70, baseline=50 + gap)
    assert len(parts(sweep.path)["accuracy-last"].baselines) == rows


def test_online_accuracy_stands_beside_source_only_on_the_stream_and_not_on_the_test_set(sweep, parts):
    sweep.add("t", "m", last=95, baseline=90, evaluated_on="test")
    assert [row[1] for row in parts(sweep.path)["accuracy-online"].texts] == ["40.0", "60.0"]


@pytest.mark.parametrize("stream", ["sorted", "dirichlet"])
def test_a_stream_ordered_by_labels_is_flagged(sweep, parts, stream):
    sweep.add("t", "plain", last=60)
    assert not any(protocols.ORDER in note for note in parts(sweep.path)["accuracy-online"].notes)
    sweep.add("t", "other", last=60, stream=stream)
    table = parts(sweep.path)["accuracy-online"]
    assert [row[1] for row in table.texts] == ["", "shuffled", f"{stream} †"]
    assert f"† {protocols.ORDER} {protocols.GAIN_FROM_ORDER}" in table.notes


def test_a_grid_key_has_its_values_across(sweep, parts):
    key = "method.memories.any.weight"
    for weight, last in [(0.1, 70), (1, 80), (10, 60)]:
        sweep.add("t", "m", 0, {key: weight}, last=last)
    sweep.add("t", "m", 1, {key: 0.1}, last=72)
    sweep.add("t", "m", 1, {key: 1}, last=74)
    sweep.plan("t", "m", 1, {key: 10})
    sweep.add("t", "no grid", last=99)
    grid = parts(sweep.path)[f"grid-{key}"]
    assert grid.header[-3:] == ["0.1", "1", "10"]
    assert [row[4] for row in grid.texts] == ["source_only", "last", "mean", "online"]
    assert grid.texts[1][5:] == ["71.0 ± 1.4", "77.0 ± 4.2", "60.0 (1 of 2)"]


def test_methods_on_different_tasks_share_the_baseline(sweep, parts):
    sweep.add("t", "a", last=60)
    sweep.add("u", "b", last=70, baseline=65)
    assert [row[:3] for row in parts(sweep.path)["accuracy-last"].texts] == [
        ["source only", "50.0", "65.0"],
        ["a", "60.0", "–"],
        ["b", "–", "70.0"],
    ]


def test_steps_that_an_earlier_release_undid_are_marked_by_their_notices(sweep, parts):
    steps = sweep.add("t", "m", last=60) / "steps.jsonl"
    notice = "the loss was not finite, so the step was undone and its batch answered without adapting"
    steps.write_text(steps.read_text().replace('"step": 2', f'"step": 2, "notices": ["{notice}"]'))
    assert parts(sweep.path)["accuracy-last"].texts[1] == ["m", "60.0 ‡", "+10.0 ‡"]


def test_visits_and_notices(sweep, parts):
    visits = [
        {"domain": domain, "accuracy": {"source_only": 10.0, "online": online}}
        for domain, online in [(0, 20.0), (1, 30.0), (0, 40.0)]
    ]
    sweep.add("t", "m", last=60, visits=visits, notices=[{"message": "fell back", "step": 2, "times": 3}])
    tables = parts(sweep.path)
    assert tables["visits-t"].header[1:] == ["domain 0, visit 1", "domain 1, visit 1", "domain 0, visit 2"]
    assert [row[1:] for row in tables["visits-t"].texts] == [["10.0"] * 3, ["20.0", "30.0", "40.0"]]
    assert tables["notices"].texts == [["t", "m", "0", "2", "3", "fell back"]]


def test_a_stream_that_follows_the_labels_in_some_tasks_is_named_once():
    def run(stream, ordered):
        result = {"stream": stream, "source_used": False, "evaluated_on": "test"}
        return SimpleNamespace(result=result, order_follows_labels=ordered)

    runs = [run("ordered", True), run("ordered", False), run("sorted", True), run("shuffled", False)]
    assert conditions(runs)["stream"] == "ordered († in some), sorted †, shuffled"
