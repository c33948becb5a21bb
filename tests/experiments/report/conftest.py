import json

import numpy as np
import pytest

from ouda_core.cli import main

AWKWARD = ["=1+1", "_under", "$a^$", "<b>&amp;</b>", "a|b\\c %#{"]


@pytest.fixture(scope="session")
def awkward():
    return AWKWARD


@pytest.fixture
def ouda(capsys):
    def call(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return call


@pytest.fixture(scope="session")
def make_run(tmp_path_factory):
    """A real run on random vectors, sorted by class."""
    from ouda_core import run

    def make(*overrides, classes=AWKWARD, labelled=True, targets=1):
        folder, random = tmp_path_factory.mktemp("run"), np.random.default_rng(0)
        labels = np.repeat(np.arange(len(classes)), max(3, 60 // len(classes)))
        centres = 3 * random.normal(size=(len(classes), 12))
        files = [folder / f"{number}.npz" for number in range(targets + 1)]
        for shift, file in enumerate(files):
            x = centres[labels] + (1 + shift) * random.normal(size=(len(labels), 12))
            known = {"y": labels, "classes": np.array(classes)} if labelled or not shift else {}
            np.savez(file, x=x.astype(np.float32), **known)
        config = {
            "source": str(files[0]),
            "target": [str(file) for file in files[1:]],
            "backbone": {"name": "features", "iterations": 40, "bottleneck": 8},
            "stream": {"name": "shuffled", "batch_size": 15},
            "method": {"aligners": ["swd"], "memories": ["gmm"], "source_free": True, "iterations": 2},
        }
        run(config, *overrides, out=folder / "run")
        return folder / "run"

    return make


@pytest.fixture(scope="session")
def full_run(make_run):
    """Has everything that a run can store."""
    return make_run("stream.name=continual", "monitor=[swd]", "snapshots=[0, 99]", targets=2)


class Sweep:
    """A sweep folder whose numbers the test chooses."""

    def __init__(self, path):
        self.path, self.trials = path, []

    def plan(self, task, method, seed=0, settings=None, without=""):
        name = f"trials/{len(self.trials)}"
        self.trials.append(
            {"folder": name, "task": task, "method": method, "seed": seed, "settings": settings or {}}
            | {"without": without}
        )
        (self.path / name).mkdir(parents=True)
        (self.path / "sweep.json").write_text(json.dumps({"format": 1, "trials": self.trials}))
        return self.path / name

    def add(
        self, task, method, seed=0, settings=None, *, last, baseline=50.0, norm=0.5, without="", **changes
    ):
        folder = self.plan(task, method, seed, settings, without)
        step = {"samples": 10, "source_drift": 1.0, "target_drift": 2.0}
        result = {
            "format": 1,
            "method": method,
            "stream": "shuffled",
            "source_used": True,
            "evaluated_on": "stream",
            "classes": ["a", "b"],
            "nuclear_norm": {"source_only": 0.4, "last": norm},
            "steps": 2,
            "samples": 20,
            "drift": {"source": 1.0, "target": 2.0},
            "notices": [],
        }
        if last is not None:
            step |= {"accuracy": last, "correct": {"source_only": 4, "unseen": 5, "online": 6}}
            scores = {"source_only": baseline, "online": 60.0, "last": last, "mean": last - 1}
            result["accuracy"] = scores
            result["balanced_accuracy"] = {name: value - 5 for name, value in scores.items()}
            result["recall"] = {name: {"a": value, "b": value - 10} for name, value in scores.items()}
        (folder / "result.json").write_text(json.dumps(result | changes))
        (folder / "steps.jsonl").write_text("".join(json.dumps({"step": n} | step) + "\n" for n in (1, 2)))
        return folder


@pytest.fixture
def sweep(tmp_path):
    return Sweep(tmp_path / "sweep")


@pytest.fixture(scope="session")
def parts():
    """A folder's tables and undrawn pictures, by name."""
    from ouda_core.experiments.report.writing import read_report

    return lambda folder: {part.name: part for part in read_report(folder).parts if not isinstance(part, str)}
