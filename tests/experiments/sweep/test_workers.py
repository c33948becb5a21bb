import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from ouda_core.experiments.sweep.pool import share_out
from ouda_core.experiments.sweep.settings import Resources

DYING = """
import os, signal, torch
from ouda_core import hookimpl

@hookimpl
def ouda_step_finished(folder, record):
    if folder.name.startswith("A-B_dann"):
        os.kill(os.getpid(), signal.SIGKILL)
    (folder / "worker").write_text(f"{os.getpid()} {torch.get_num_threads()}")
"""
STALLING = """
import time
from pathlib import Path
from ouda_core import hookimpl

@hookimpl
def ouda_step_finished(folder, record):
    with (folder / "log").open("a") as log:
        log.write(f"{record['step']} ")
    if folder.name.startswith("B-A") and record["step"] == 3 and not Path("stalled").exists():
        Path("stalled").touch()
        time.sleep(600)
"""


@pytest.mark.parametrize(
    ("asked", "cores", "gpus", "shares"),
    [
        ({}, 2, 0, (2, 1)),
        ({}, 64, 0, (8, 8)),
        ({}, 16, 2, (2, 8)),
        ({"workers": 3}, 8, 0, (3, 2)),
        ({"workers": 4}, 2, 1, (4, 1)),
        ({"threads": 4}, 8, 0, (2, 4)),
        ({"threads": 4}, 2, 0, (1, 4)),
    ],
)
def test_cores_and_gpus_are_shared_out(asked, cores, gpus, shares):
    assert share_out(Resources(**asked), cores, gpus) == shares


@pytest.mark.slow
def test_workers_last_and_one_that_dies_fails_only_its_trial(project, sweep, listed):
    Path("dying.py").write_text(DYING)
    project("methods: [source-only, dann, mcc]\nresources: {workers: 2, threads: 1}\n")
    done = sweep("plugins=[dying.py]")
    assert (done.status, "5 done, 0 reused, 1 failed." in done.out) == (1, True)
    assert "died at signal 9" in (listed()[2]["path"] / "error.txt").read_text()
    workers = {file.read_text() for file in Path("out").rglob("worker")}
    assert 2 <= len(workers) <= 3
    assert {worker.split()[1] for worker in workers} == {"1"}


@pytest.mark.slow
def test_a_killed_sweep_leaves_no_worker_and_the_same_command_finishes_it(
    project, ouda, listed, outcomes, until, in_process
):
    Path("stalling.py").write_text(STALLING)
    project("methods: [mcc]\nresources: {workers: 1, threads: 1}\n")
    words = ["sweep", "sweep.yaml", "plugins=[stalling.py]", "checkpoint_seconds=0", "--out"]
    with subprocess.Popen([sys.executable, "-m", "ouda_core", *words, "out"]) as command:
        until(lambda: Path("stalled").exists() or command.poll() is not None)
        command.kill()
    stalled = listed()[1]["path"]
    # The worker holds this lock for as long as it lives.
    with FileLock(stalled / ".lock", timeout=60):
        pass
    assert "1 done, 1 reused, 0 failed." in ouda(*words, "out").out
    assert (stalled / "log").read_text() == "1 2 3 3 4 "
    ouda(*words, "whole")
    assert outcomes("out") == outcomes("whole")
