import json

import numpy as np
import pytest

from ouda_core.experiments.report import protocols
from ouda_core.experiments.report.figures import class_plots, plotting


@pytest.fixture(autouse=True)
def _styled():
    with plotting.styled():
        yield


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_sweeps_line_is_the_mean_over_seeds_and_starts_at_source_only(sweep, parts):
    sweep.add("t", "m", 0, last=60, baseline=40)
    sweep.add("t", "m", 1, last=80, baseline=50)
    (axes,) = parts(sweep.path)["accuracy-per-step-t"].draw().axes
    assert axes.lines[0].get_xydata().tolist() == [[0, 45], [1, 70], [2, 70]]
    assert list(axes.lines[1].get_ydata()) == [45, 45]
    assert legend_of(axes) == ["m", "source only"]


def test_many_methods_are_split_into_panels_whose_lines_differ_without_colour(sweep, parts):
    methods = [*(f"a-{number}" for number in range(10)), "b", "b-x", "c", "d"]
    for last, method in enumerate(methods, 50):
        sweep.add("t", method, last=last)
    sweep.add("t", "offline", last=99, stream="epochs")
    figure = parts(sweep.path)["accuracy-per-step-t"].draw()
    shown = [legend_of(axes)[:-1] for axes in figure.axes]
    assert shown == [methods[:8], methods[8:10], ["b", "b-x"], ["c", "d"], ["offline"]]
    assert len({line.get_marker() for line in figure.axes[0].lines[:8]}) == 8
    low, high = figure.axes[0].get_ylim()
    assert low < 50 < 99 < high


def test_confusion_rows_are_true_classes_in_percent():
    figure = class_plots.confusion("", "abc", np.array([0, 0, 0, 0, 1]), np.array([0, 2, 2, 2, 1]))
    assert figure.axes[0].images[0].get_array().tolist() == [[25, 0, 75], [0, 100, 0], [0, 0, 0]]


def test_a_thousand_classes_are_cut_to_the_commonest():
    labels = np.r_[np.arange(1000), 999]
    axes = class_plots.confusion("", [f"c{number}" for number in range(1000)], labels, labels).axes[0]
    names = [tick.get_text() for tick in axes.get_yticklabels()]
    assert (len(names), names[-1]) == (class_plots.MOST_CLASSES, "c999")


def test_a_long_series_is_thinned_to_its_local_means():
    assert plotting.thinned(np.arange(6.0), most=3).tolist() == [0.5, 2.5, 4.5]


def test_a_run_shows_its_estimates_visits_and_recalled_features(full_run, parts):
    found, result = parts(full_run), json.loads((full_run / "result.json").read_text())
    estimated, error = found["discrepancies"].draw().axes
    assert estimated.get_title() == "swd (estimate)"
    assert legend_of(estimated) == ["source to batch", "source to recalled", "batch to recalled"]
    assert error.lines[0].get_ydata()[-1] == pytest.approx(100 - result["accuracy"]["last"])
    online = found["accuracy-per-step"].draw().axes[1].lines[0]
    assert online.get_ydata()[-1] == pytest.approx(result["accuracy"]["online"])
    assert [row[5].mean for row in found["visits"].rows] == [
        visit["accuracy"]["online"] for visit in result["visits"]
    ]
    assert "recalled" in found["features-by-class"].draw().axes[1].get_title()


def test_a_run_shows_each_loss_and_what_its_parts_report(make_run, parts):
    folder = make_run("method.aligners=[{name: dann, hidden: 4}, swd, swd]")
    steps = [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()]
    drawn = {
        axes.get_title(): axes.lines[0].get_ydata().tolist()
        for name in ("losses", "numbers")
        for axes in parts(folder)[name].draw().axes
    }
    assert list(drawn) == ["reference", "dann", "swd", "swd (2)", "dann: accuracy"]
    assert drawn["swd (2)"] == [step["losses"]["swd (2)"] for step in steps]
    assert drawn["dann: accuracy"] == [step["numbers"]["dann"]["accuracy"] for step in steps]


def test_a_run_without_labels_claims_no_accuracy(make_run, parts):
    found = parts(make_run(labelled=False))
    assert next(iter(found)) == "without-labels"
    assert protocols.NO_PROOF in found["without-labels"].notes
    assert {"confidence", "class-shares", "drift", "confusion-source"} <= found.keys()
    assert not {"accuracy", "accuracy-per-step", "confusion-after"} & found.keys()
    shares = found["class-shares"].draw().axes[0].collections[0].get_array()
    assert shares.sum(0).tolist() == pytest.approx([100] * 3)
    assert len(found["features-by-class"].draw().axes) == 4


@pytest.mark.parametrize(("stream", "flagged"), [("ordered", True), ("shuffled", False)])
def test_data_that_comes_sorted_by_class_is_flagged(make_run, parts, stream, flagged):
    table = parts(make_run(f"stream.name={stream}"))["accuracy"]
    assert (f"† {protocols.ORDER} {protocols.GAIN_FROM_ORDER}" in table.notes) == flagged
