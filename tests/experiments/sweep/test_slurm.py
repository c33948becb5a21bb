"""On a real one-node Slurm, in namespaces of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

NAMESPACES = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
# A job's first attempt dawdles, so that it can be interrupted.
DAWDLING = """
import os, time
from ouda_core import hookimpl

@hookimpl
def ouda_step_finished(folder, record):
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        attempt = os.environ.get("SLURM_RESTART_COUNT", "0")
        (folder / "job").write_text("{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**os.environ))
        with (folder / f"attempt{attempt}").open("a") as log:
            log.write(f"{record['step']} ")
        if attempt == "0" and record["step"] > 2:
            time.sleep(1)
"""


@pytest.fixture
def on_cluster(until, monkeypatch):
    """The words that run a command on the cluster's node."""
    pytest.importorskip("submitit")
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter"))):
        pytest.skip("Slurm is not installed")
    if os.getuid() != 0 or subprocess.run([*NAMESPACES, "true"], check=False).returncode:
        pytest.skip("namespaces need root")
    # Not under tmp_path, because a socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        script = Path(__file__).with_name("cluster.sh")
        with subprocess.Popen([*NAMESPACES, "sh", script, folder], stdin=subprocess.PIPE) as cluster:
            inside = ["nsenter", "--net", "--uts", f"--target={cluster.pid}"]
            until(lambda: cluster.poll() is not None or Path(folder, "slurmd.pid").exists())
            assert cluster.poll() is None
            until(lambda: "idle" in subprocess.run([*inside, "sinfo"], capture_output=True, text=True).stdout)
            yield inside


def steps(trial, attempt):
    log = trial["path"] / f"attempt{attempt}"
    return [int(step) for step in log.read_text().split()] if log.exists() else []


def test_interrupted_trials_resume_and_equal_the_local_ones(
    on_cluster, project, ouda, listed, outcomes, until, write_vectors, in_process, monkeypatch, tmp_path
):
    for seed, name in enumerate("ab"):
        write_vectors(Path(f"{name}.npz"), seed, count=300)
    Path("dawdling.py").write_text(DAWDLING)
    project("methods: [mcc-sfd, dann]\nresources: {threads: 1, slurm: {partition: low, minutes: 30}}\n")
    words = ["sweep", "sweep.yaml", "tasks=A→B", "plugins=[dawdling.py]", "--out"]
    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "cluster cache"))
    sweep = [*on_cluster, sys.executable, "-m", "ouda_core", *words, "on slurm", "resources.launcher=slurm"]

    def under_way():
        started = Path("on slurm/sweep.json").exists()
        return command.poll() is not None or (
            started and all(len(steps(each, 0)) > 2 for each in listed("on slurm"))
        )

    with subprocess.Popen(sweep, stdout=subprocess.PIPE, text=True) as command:
        try:
            until(under_way)
            preempted, timed_out = listed("on slurm")
            # The warning that Slurm sends before a time limit.
            job = (timed_out["path"] / "job").read_text()
            subprocess.run([*on_cluster, "scancel", "--batch", "--signal=USR2", job], check=True)
            until(lambda: "Requeued" in "".join(log.read_text() for log in Path().rglob(f"{job}_*.out")))
            urgent = ["sbatch", "--partition=high", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true"]
            subprocess.run([*on_cluster, *urgent], check=True)
            printed = command.communicate(timeout=600)[0]
        finally:
            command.kill()
    assert (command.returncode, "2 done, 0 reused, 0 failed." in printed) == (0, True)
    # Pre-emption writes a checkpoint; at a time limit the trial goes back to its last regular one.
    assert steps(preempted, 1)[0] > 3
    assert steps(timed_out, 1)[0] > 1
    assert steps(preempted, 1)[-1] == steps(timed_out, 1)[-1] == 50
    assert not Path("on slurm/slurm/submitted").exists()

    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "local cache"))
    assert ouda(*words, "local").status == 0
    assert outcomes("on slurm") == outcomes("local")
