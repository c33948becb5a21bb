import json
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ouda_core.cli import main
from ouda_core.experiments.sweep import sweep as sweeping

SWEEP = """\
base:
  backbone: {iterations: 10, bottleneck: 8}
  method.iterations: 1
  stream.batch_size: 6
  snapshots: []
tasks:
  A→B: {source: a.npz, target: b.npz}
  B→A: {source: b.npz, target: a.npz}
"""


@pytest.fixture
def write_vectors():
    def write(file, seed=0, count=24):
        labels = np.arange(count) % 3
        vectors = np.random.default_rng(seed).normal(size=(count, 6)) + 2 * np.eye(6)[labels]
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, x=vectors.astype(np.float32), y=labels)

    return write


@pytest.fixture
def project(tmp_path, monkeypatch, write_vectors):
    """Two small domains in the working folder, and a function that writes a sweep file on them."""
    monkeypatch.chdir(tmp_path)
    write_vectors(tmp_path / "a.npz", 0)
    write_vectors(tmp_path / "b.npz", 1)

    def write(more="", start=SWEEP):
        Path("sweep.yaml").write_text(start + more, encoding="utf-8")

    return write


@pytest.fixture
def ouda(capsys):
    def call(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return call


@pytest.fixture
def sweep(ouda):
    return lambda *words: ouda("sweep", "sweep.yaml", "--out", "out", *words)


@pytest.fixture
def in_process(monkeypatch):
    """Runs jobs here, because a worker takes seconds to start. Returns the list of jobs that ran."""
    ran = []

    def run(self, jobs):
        for index, job in enumerate(jobs):
            ran.append(job)
            yield index, job()

    monkeypatch.setattr(sweeping.Pool, "run", run)
    return ran


@pytest.fixture
def listed():
    """The trials of a sweep's folder, each with its `path`."""

    def read(out="out"):
        trials = json.loads(Path(out, "sweep.json").read_text())["trials"]
        return [trial | {"path": Path(out, trial["folder"])} for trial in trials]

    return read


@pytest.fixture
def outcomes(listed):
    """All that a sweep's trials have computed."""

    def read(out):
        return {
            trial["folder"]: (
                json.loads((trial["path"] / "result.json").read_text())["accuracy"],
                (trial["path"] / "predictions.csv").read_text(),
                (trial["path"] / "steps.jsonl").read_text(),
            )
            for trial in listed(out)
        }

    return read


@pytest.fixture
def until():
    def wait(condition):
        for _ in range(3000):
            if answer := condition():
                return answer
            time.sleep(0.1)
        pytest.fail("gave up waiting")

    return wait
