"""Damaged snapshots, two jobs on one file, and a method named again."""

from pathlib import Path

import numpy as np
import pytest

from ouda_core import Adapter
from ouda_core.jobs.checkpoints import sole_writer_of


@pytest.fixture
def table(made):
    return made / "target.npz"


def cut(file):
    file.write_bytes(file.read_bytes()[:900])


def test_resuming_passes_over_a_damaged_snapshot(cli, model, table):
    job = ("adapt", model, table, "checkpoint_seconds=0", "--out", "a.csv")
    cli(*job)
    whole, snapshots = Path("a.csv").read_bytes(), sorted(Path("a.csv.snapshots").glob("*.ouda"))
    cut(snapshots[-1])
    assert "is damaged" in " ".join(cli(*job, "--resume").err.split())
    assert Path("a.csv").read_bytes() == whole
    for file in snapshots:
        cut(file)
    assert "--overwrite" in cli(*job, "--resume", status=2).err


def test_a_run_says_what_to_do_about_a_damaged_checkpoint(cli, table):
    job = ("run", f"source={table}", f"target={table}", "backbone.iterations=5", "--out", "run")
    cli(*job)
    cut(Path("run/checkpoint.ouda"))
    Path("run/result.json").unlink()
    assert "Delete it" in cli(*job, "--resume", status=2).err
    Path("run/checkpoint.ouda").unlink()
    cli(*job, "--resume")


@pytest.mark.parametrize("command", ["predict", "adapt"])
def test_an_output_that_is_being_written_is_refused(cli, model, table, command):
    out = Path("a.csv")
    with sole_writer_of(out):
        out.write_text("rows so far")
        assert "another run" in cli(command, model, table, "--out", out, "--overwrite", status=2).err
    assert out.read_text() == "rows so far"
    cli(command, model, table, "--out", out, "--overwrite")
    assert not list(Path().glob(".*.lock"))


@pytest.mark.parametrize("method", ["auto", "track", {"name": "auto", "iterations": 3}])
def test_naming_the_models_own_method_changes_nothing(tmp_path, method):
    vectors = np.random.default_rng(0).normal(size=(72, 4)).astype(np.float32)
    np.savez(tmp_path / "s.npz", x=vectors, y=vectors[:, 0] > 0)
    Adapter.fit({"source": str(tmp_path / "s.npz")}, "backbone.iterations=20").save(tmp_path / "m.ouda")
    plain, named = Adapter.load(tmp_path / "m.ouda"), Adapter.load(tmp_path / "m.ouda", method=method)
    assert named.step(vectors + 1).equal(plain.step(vectors + 1))


def test_answers_that_are_overwritten_stay_private(cli, model, made):
    (out := Path("a.csv")).write_text("earlier")
    out.chmod(0o600)
    before = out.stat().st_mode
    cli("adapt", model, made / "target.npz", "--out", out, "--overwrite")
    assert (out.stat().st_mode, out.read_text()[:6]) == (before, "sample")
