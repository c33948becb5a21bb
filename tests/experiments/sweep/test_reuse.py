import json
import shutil
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import ouda_core
from ouda_core.experiments.report.writing import read_report
from ouda_core.experiments.sweep import jobs
from ouda_core.fitting import training

pytestmark = pytest.mark.usefixtures("in_process")

PLUGIN = """
from ouda_core import Entry, Memory, hookimpl

class Lean(Memory):
    def refine(self, model, target, answer):
        from lean_amount import AMOUNT
        return answer.logits * AMOUNT

@hookimpl
def ouda_register():
    return [Entry("memory", "lean", Lean)]
"""
WITH_PLUGIN = "methods:\n  source-only:\n  lean: {method: {memories: [lean]}, plugins: [lean.py]}\n"


@pytest.fixture
def plugin(project, monkeypatch, tmp_path):
    Path("lean.py").write_text(PLUGIN)
    Path("lean_amount.py").write_text("AMOUNT = 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    project(WITH_PLUGIN)
    yield
    sys.modules.pop("lean_amount", None)


def test_the_folder_lists_ordinary_runs(project, sweep, listed):
    project("methods: [source-only, mcc]\ngrid: {seed: [3], stream.batch_size: [8]}\n")
    done = sweep()
    assert done.status == 0
    assert done.out.endswith("4 done, 0 reused, 0 failed.\nFor tables and figures: ouda report out\n")
    index = json.loads(Path("out/sweep.json").read_text())
    assert index["format"] == 1
    assert index["trials"][-1] == {
        "folder": f"trials/{listed()[-1]['path'].name}",
        "task": "B→A",
        "method": "mcc",
        "seed": 3,
        "settings": {"stream.batch_size": 8},
    }
    assert not list(Path("out").rglob("checkpoint.ouda"))
    alone = ouda_core.run(
        {"source": "b.npz", "target": "a.npz", "method": "mcc", "seed": 3},
        *["method.iterations=1", "stream.batch_size=8", "backbone.iterations=10", "backbone.bottleneck=8"],
        out="alone",
    )
    trial = listed()[-1]["path"]
    assert json.loads((trial / "result.json").read_text())["accuracy"] == alone["accuracy"]
    assert (trial / "predictions.csv").read_text() == Path("alone/predictions.csv").read_text()


def test_checkpoints_are_kept_on_request(project, sweep):
    project("methods: [mcc]\n")
    sweep("keep_checkpoints=true")
    assert len(list(Path("out").rglob("checkpoint.ouda"))) == 2


def test_source_models_are_trained_once_and_before_the_trials(
    project, sweep, in_process, monkeypatch, tmp_path
):
    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "cache"))
    train, trained_in = training._train, []
    monkeypatch.setattr(
        training, "_train", lambda *words: trained_in.append(type(in_process[-1])) or train(*words)
    )
    project("methods: [source-only, mcc]\ngrid: {seed: [0, 1]}\n")
    assert sweep().status == 0
    assert trained_in == [jobs.Preparation] * 4


@pytest.mark.slow
def test_only_what_is_missing_or_changed_runs(project, sweep, listed, write_vectors):
    project("methods: [source-only, mcc]\n")
    sweep()
    assert "0 done, 4 reused" in sweep().out
    (listed()[0]["path"] / "result.json").unlink()
    assert "1 done, 3 reused" in sweep().out
    assert "To run: 2, of which 2 changed" in sweep("methods.mcc.method.iterations=2", "--check").out
    assert "0 done, 4 reused" in sweep("checkpoint_seconds=1", "device=cpu").out
    assert "2 done, 2 reused" in sweep("methods.mcc.method.iterations=2").out

    project("methods: [mcc]\n")
    sweep("tasks.A→B.test=a.npz")
    Path("moved").mkdir()
    for name in ("a.npz", "b.npz"):
        shutil.copy(name, "moved")
    assert "0 done, 2 reused" in sweep("tasks.A→B.test=moved/a.npz", "data=moved").out
    write_vectors(Path("moved/a.npz"), seed=5)
    assert "1 done, 1 reused" in sweep("tasks.A→B.test=moved/a.npz").out


def stored(folder):
    return sorted(file.read_bytes() for file in Path(folder).glob("trials/*/*") if file.is_file())


def test_outdated_results_are_set_aside_whole(project, sweep, listed, monkeypatch):
    project("methods: [source-only, mcc]\nkeep_checkpoints: true\n")
    sweep()
    (listed()[0]["path"] / "notes.txt").write_text("mine")
    first = stored("out")
    monkeypatch.setattr("ouda_core.experiments.sweep.trials.VERSION", "99.0")
    assert "4 changed" in sweep("--check", "--delete-outdated").out
    assert stored("out") == first
    assert "kept in out/outdated.\n4 done" in sweep().out
    assert "2 done, 2 reused" in sweep("methods.mcc.method.iterations=2").out
    assert stored("out/outdated/1") == first
    assert [trial["method"] for trial in listed("out/outdated/2")] == ["mcc", "mcc"]
    assert read_report(Path("out/outdated/2")).summary[0] == "2 trials: 2 finished."


def test_outdated_results_are_deleted_on_request_once_they_are_replaced(plugin, sweep, listed):
    sweep()
    sys.modules.pop("lean_amount")
    Path("lean_amount.py").write_text("AMOUNT = 1 / 0\n")
    assert "2 failed" in sweep("--delete-outdated").out
    assert len(list(Path("out/outdated").rglob("result.json"))) == 2
    Path("lean_amount.py").write_text("AMOUNT = 1\n")
    assert "2 done, 2 reused" in sweep("--delete-outdated").out
    assert not Path("out/outdated").exists()
    assert all((trial["path"] / "result.json").exists() for trial in listed())


@pytest.mark.parametrize("file", ["lean.py", "lean_amount.py"])
def test_edited_code_reruns_the_trials_that_use_it(plugin, sweep, file):
    assert "4 done" in sweep().out
    assert "0 done, 4 reused" in sweep().out
    Path(file).write_text(Path(file).read_text() + "EDITED = True\n")
    assert "2 done, 2 reused" in sweep().out


@pytest.mark.parametrize("file", ["shelved/part.py", "shelved/__init__.py"])
def test_edits_count_in_a_folder_with_or_without_an_init(plugin, sweep, file):
    Path("shelved").mkdir()
    Path("shelved/unused.py").write_text("print 'not Python 3'\n")
    Path("shelved/part.py").touch()
    Path(file).touch()
    Path("lean_amount.py").write_text("AMOUNT = 2\ndef later():\n    import shelved.part\n")
    assert "2 done" in sweep("tasks=A→B").out
    Path("shelved/unused.py").write_text("")
    assert "0 done, 2 reused" in sweep("tasks=A→B").out
    Path(file).write_text("EDITED = True\n")
    assert "1 done, 1 reused" in sweep("tasks=A→B").out


def test_the_factory_and_the_weights_of_an_own_network_count(project, sweep, monkeypatch, tmp_path):
    import torch

    code = "from torch import nn\ndef make():\n    return nn.Sequential(nn.Linear(6, 4), nn.Linear(4, 3))\n"
    Path("swept_network.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    project("methods: [source-only]\n")
    words = ["tasks=A→B", "backbone={name: module, factory: 'swept_network:make', weights: w.pt}"]
    assert "w.pt" in sweep(*words).err
    for _ in range(2):
        torch.save(sys.modules["swept_network"].make().state_dict(), "w.pt")
        assert "1 done" in sweep(*words).out
    assert "1 reused" in sweep(*words).out
    Path("swept_network.py").write_text(code + "EDITED = True\n")
    assert "1 done" in sweep(*words).out
    del sys.modules["swept_network"]


def test_no_stale_result_is_left_when_a_changed_sweep_stops_early(project, sweep, listed, monkeypatch):
    project("methods: [source-only, mcc]\nkeep_checkpoints: true\n")
    sweep()

    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(jobs.Preparation, "work", interrupt)
    done = sweep("methods.mcc.method.iterations=2")
    assert (done.status, done.err) == (1, "Interrupted. The same command finishes the sweep.\n")
    for name in ("result.json", "checkpoint.ouda"):
        assert [(trial["path"] / name).exists() for trial in listed()] == [True, True, False, False]


def test_a_failed_trial_stops_no_other_and_is_tried_again(plugin, sweep, listed):
    Path("lean_amount.py").write_text("AMOUNT = 1 / 0\n")
    done = sweep()
    assert (done.status, "2 done, 0 reused, 2 failed." in done.out) == (1, True)
    assert "Failed: A→B, lean, seed 0: ZeroDivisionError" in done.err
    assert "lean_amount.py" in (listed()[-1]["path"] / "error.txt").read_text()
    Path("lean_amount.py").write_text("AMOUNT = 1\n")
    assert "2 done, 2 reused, 0 failed." in sweep().out
    assert not list(Path("out").rglob("error.txt"))


def test_a_source_model_that_fails_fails_only_its_own_trials(project, sweep, listed):
    project("methods: [source-only, mcc]\ngrid: {backbone.learning_rate: [1e30, 0.01]}\n")
    assert "2 done, 0 reused, 2 failed." in sweep("tasks=A→B").out
    assert [(trial["path"] / "error.txt").exists() for trial in listed()] == [True, False] * 2
    assert "diverged" in (listed()[0]["path"] / "error.txt").read_text()


def test_a_folder_in_other_use_is_refused(project, sweep, ouda):
    project("methods: [mcc]\n")
    assert "--out DIR" in ouda("sweep", "sweep.yaml").err
    Path("out").mkdir()
    with FileLock("out/.lock"):
        assert "another sweep is writing" in sweep().err
    Path("out/sweep.json").write_text('{"format": 2}')
    assert "newer than this ouda" in sweep().err
    Path("out/result.json").write_text("{}")
    assert "holds a single run" in sweep().err
    assert not Path("out/trials").exists()


def test_slurm_where_there_is_none(project, sweep, monkeypatch):
    project("methods: [mcc]\n")
    monkeypatch.setenv("PATH", "")
    done = sweep("resources.launcher=slurm")
    assert (done.status, "resources.launcher" in done.err) == (2, True)
    Path("out/slurm").mkdir(parents=True)
    Path("out/slurm/submitted").touch()
    assert "Slurm jobs may still be writing" in sweep().err
