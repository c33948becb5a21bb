import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.writing import read_report
from ouda_core.experiments.sweep.reading import read_sweep
from ouda_core.experiments.sweep.trials import plan_trials
from ouda_core.registry.catalogue import Registry

pytestmark = pytest.mark.usefixtures("in_process")


def planned(*words):
    return plan_trials(read_sweep(Path("sweep.yaml"), ["tasks=A→B", *words]))


def names(trial):
    return [part.name for part in trial.blueprint.method.parts]


def test_an_ablation_changes_nothing_but_the_part(project):
    project(
        "methods:\n  dann:\n  mine: {method: {aligners: [mcc, swd, swd], memories: [sfd]}}\nablate: mine\n"
    )
    _, whole, *rests = planned()
    assert [(each.without, names(each)) for each in rests] == [
        ("mcc", ["swd", "swd", "sfd"]),
        ("swd", ["mcc", "swd", "sfd"]),
        ("swd (2)", ["mcc", "swd", "sfd"]),
        ("sfd", ["mcc", "swd", "swd"]),
    ]
    bare = {"aligners": [], "memories": []}
    assert all(each.config["method"] | bare == whole.config["method"] | bare for each in rests)
    assert len(planned("ablate=true")) == 7
    assert len(planned("ablate=false")) == 2


def test_a_rest_that_cannot_run_is_left_out_with_the_reason(project, sweep):
    project("methods: [sdaup]\nablate: [sdaup]\n")
    assert [each.without for each in planned()] == [None, "swd"]
    assert "`sdaup` is not run without `gmm`: method: `swd` needs a reference" in sweep("--check").out
    assert "ablate: the file has no label `sdap`" in sweep("ablate=sdap").err


def test_the_table_of_an_ablation_has_the_runs_without_the_part(project, sweep, listed):
    project("methods: [mcc-sfd, mcc]\n")
    sweep("tasks=A→B")
    assert "2 done, 2 reused" in sweep("tasks=A→B", "ablate=mcc-sfd").out
    whole, _, without_sfd, mcc = (trial["path"] for trial in listed())
    assert (without_sfd / "steps.jsonl").read_text() == (mcc / "steps.jsonl").read_text()
    tables = {part.name: part for part in read_report(Path("out")).parts}
    rows = tables["ablation-last"].rows
    assert [row[0] for row in rows] == [
        "source only",
        "mcc-sfd",
        "mcc-sfd without mcc",
        "mcc-sfd without sfd",
    ]
    assert rows[-1][-1].mean == Run(mcc).score("last") - Run(whole).score("last")
    assert [row[0] for row in tables["accuracy-last"].rows] == ["source only", "mcc-sfd", "mcc"]


def test_another_stream_keeps_the_options_that_both_have(project):
    Path("twice.py").write_text(
        "from ouda_core import Entry, hookimpl\n@hookimpl\ndef ouda_register():\n"
        "    return [Entry('stream', 'twice', 'ouda_plugins.streams.shuffled:Shuffled')]\n"
    )
    project("""\
methods:
  kept: {method: mcc, stream: epochs}
  own: {method: mcc, stream: {name: sorted, batch_size: 2}}
  plugin: {method: mcc, stream: twice, plugins: [twice.py]}
""")
    assert [each.config["stream"] for each in planned("base.stream.samples=12")] == [
        {"name": "epochs", "batch_size": 6, "epochs": 10},
        {"name": "sorted", "batch_size": 2},
        {"name": "twice", "batch_size": 6, "samples": 12},
    ]


def test_a_finished_sweep_is_chosen_from_by_every_validator_and_no_label_changes_a_pick(
    project, sweep, listed
):
    def picks():
        assert sweep("tasks=A→B", "hold_out=0.25").status == 0
        reports = (read_report(Path("out"), [name]) for name in Registry().names("validator"))
        tables = [part for report in reports for part in report.parts if part.name == "choice"]
        return [table.texts[0][5:7] for table in tables]

    project("methods: [mcc]\ngrid: {method.optimizer.learning_rate: [0.01, 1]}\n")
    before = picks()
    assert len(before) > 6
    run = Run(listed()[1]["path"])
    # The stream has each sample once, so the candidate is what was scored.
    assert sorted(run.candidate("last").probabilities.argmax(1)) == sorted(run.details["evaluation.last"])
    assert run.candidate("last").probabilities.argmax(1).tolist() != run.details["evaluation.last"].tolist()
    assert {each.shape[0] for each in safetensors.numpy.load_file(run.folder.candidates).values()} == {24}
    target = dict(np.load("b.npz"))
    np.savez("b.npz", x=target["x"], y=np.roll(target["y"], 1))
    assert picks() == before
    assert json.loads(run.folder.result.read_text())["accuracy"] != run.result["accuracy"]
