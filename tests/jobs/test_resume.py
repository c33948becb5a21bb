"""Stopping and going on: signals, bad samples, a full disk, and other jobs."""

import errno
import os
import re
import shutil
import signal
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock

from ouda_core import Adapter
from ouda_core.cli import main
from ouda_core.engine.engine import Engine

QUICK = ("backbone.iterations=20", "backbone.bottleneck=8", "method=sdaup", "method.iterations=2")


@pytest.fixture(params=["run", "adapt"])
def job(request, cli, model, made):
    """Runs a job of five steps into the named place."""
    shutil.copy(made / "target.npz", "t.npz")
    is_run = request.param == "run"
    start = (
        ("run", f"source={made / 'source.npz'}", "target=t.npz", *QUICK)
        if is_run
        else ("adapt", model, "t.npz")
    )

    def job(out, *words, status=0):
        return cli(*start, "stream.batch_size=10", *words, "--out", out, status=status)

    job.answers = lambda out: Path(out, "predictions.csv" if is_run else "").read_bytes()
    job.folder = lambda out: Path(out if is_run else f"{out}.snapshots")
    return job


@pytest.fixture
def during_step(monkeypatch):
    def during_step(number, action):
        step, pending = Engine.step, [action]

        def interrupted(engine, *arguments, **options):
            if engine.steps + 1 == number and pending:
                pending.pop()()
            return step(engine, *arguments, **options)

        monkeypatch.setattr(Engine, "step", interrupted)

    return during_step


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 2), (signal.SIGTERM, 4)])
def test_a_signal_ends_with_a_checkpoint_and_says_how_to_go_on(job, during_step, number, step):
    handler = signal.getsignal(number)
    whole = job("whole").out
    during_step(step, lambda: signal.raise_signal(number))
    assert re.search(f"Stopped after step {step}.*--resume", job("broken", status=1).err)
    assert signal.getsignal(number) == handler
    assert "--resume" in job("broken", status=2).err
    for _ in range(2):
        assert job("broken", "--resume").out == re.sub(r"(?<!the )whole", "broken", whole)
        assert job.answers("broken") == job.answers("whole")


def test_another_config_or_other_data_is_refused_with_the_difference(job, during_step):
    during_step(2, lambda: signal.raise_signal(signal.SIGINT))
    job("a", status=1)
    before = job.answers("a")
    assert "method.iterations was 2 and is 3" in job("a", "--resume", "method.iterations=3", status=2).err
    assert "batch_size was 10 and is 5" in job("a", "--resume", "stream.batch_size=5", status=2).err
    np.savez("t.npz", **dict(np.load("t.npz")) | {"x": np.load("t.npz")["x"] + 1})
    assert "changed" in job("a", "--resume", status=2).err
    assert job.answers("a") == before


def test_a_full_disk_leaves_the_last_good_checkpoint(job, during_step, monkeypatch):
    job("whole")
    write = Path.write_bytes

    def fill_up(file, content):
        write(file, content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as disk:
        during_step(3, lambda: disk.setattr(Path, "write_bytes", fill_up))
        assert re.search("No space.*--resume", job("full", "checkpoint_seconds=0", status=1).err)
    assert not list(job.folder("full").glob(".*partial"))
    assert Adapter.load(max(job.folder("full").glob("*.ouda"))).state_dict()["steps"] == 2
    job("full", "--resume")
    assert job.answers("full") == job.answers("whole")


def test_drafts_of_a_killed_job_are_cleared_and_a_live_job_is_not_joined(job):
    job("a")
    (draft := job.folder("a") / ".any.ouda.123.partial").touch()
    with FileLock(job.folder("a") / ".lock"):
        assert "another run is writing" in job("a", "--resume", status=2).err
    assert draft.exists()
    job("a", "--resume")
    assert not draft.exists()


def test_a_run_without_a_checkpoint_is_not_taken_for_another(cli, made):
    words = (
        "run",
        f"source={made / 'source.npz'}",
        f"target={made / 'target.npz'}",
        *QUICK,
        "--resume",
        "--out",
    )
    cli(*words, "a")
    Path("a/checkpoint.ouda").unlink()
    cli(*words, "a")
    assert "seed was 0 and is 1" in cli(*words, "a", "seed=1", status=2).err
    Path("b").mkdir()
    Path("b/predictions.csv").write_text("mine")
    assert "no run to resume" in cli(*words, "b", status=2).err


def test_another_model_is_refused(cli, model, fit, made):
    fit("sdaup", optimizer={"learning_rate": 0.05}, source=made / "target.npz").save("other.ouda")
    cli("adapt", model, made / "target.npz", "--out", "a.csv")
    assert (
        "model has changed"
        in cli("adapt", "other.ouda", made / "target.npz", "--out", "a.csv", "--resume", status=2).err
    )


@pytest.mark.parametrize("mend", ["replace", "delete", "skip"])
def test_adapt_keeps_its_work_at_a_truncated_image(cli, image_model, made, rows, mend):
    shutil.copytree(made / "frames", "frames")
    whole = (bad := Path("frames/frame_13.png")).read_bytes()
    bad.write_bytes(whole[:60])
    words = ("adapt", image_model, "frames", "stream.batch_size=5", "--out")
    assert re.search(r"(?s)frame_13\.png.*--skip-unreadable.*--resume", cli(*words, "a.csv", status=2).err)
    assert Adapter.load(max(Path("a.csv.snapshots").glob("*.ouda"))).state_dict()["steps"] == 2

    more = ["--skip-unreadable"] if mend == "skip" else []
    {"replace": lambda: bad.write_bytes(whole), "delete": bad.unlink, "skip": bad.touch}[mend]()
    assert ("Skipped 1 of 21" in cli(*words, "a.csv", "--resume", *more).err) == (mend == "skip")
    cli(*words, "b.csv", *more)
    assert len(rows("a.csv")) == (21 if mend == "replace" else 20)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


def test_adapt_keeps_its_work_at_a_nan_in_a_mapped_array(cli, model, target, rows):
    np.save("t.npy", np.where(np.arange(41)[:, None] == 23, np.nan, target))
    error = cli("adapt", model, "t.npy", "stream.batch_size=10", "--out", "a.csv", status=2).err
    assert re.search("starts at sample 20: row 3 .* holds NaN", error)
    assert len(rows("a.csv")) == 20


def test_a_signal_ends_the_wait_for_standard_input(cli, image_model, frames, rows, monkeypatch, during_step):
    lines = [bytes(file) + b"\n" for file in frames]
    words = ("adapt", image_model, "-", "stream.batch_size=2", "--out")
    cli(*words, "whole.csv", stdin=b"".join(lines))

    reading, writing = os.pipe()
    os.write(writing, b"".join(lines[:5]))
    stop = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGTERM])
    during_step(2, stop.start)
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb"):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
        with pytest.raises(SystemExit, match="1"):
            main([*map(str, words), "a.csv"])
    assert len(rows("a.csv")) == 4

    assert (
        "last snapshot as MODEL" in cli(*words, "a.csv", "--resume", stdin=b"".join(lines[4:]), status=2).err
    )
    cli(*words, "a.csv", "--resume", stdin=b"".join(lines))
    assert Path("a.csv").read_bytes() == Path("whole.csv").read_bytes()
