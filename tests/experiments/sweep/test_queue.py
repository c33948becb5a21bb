import os

from ouda_core.experiments.sweep.slurm import Queue


def test_jobs_in_hidden_partitions_are_listed(tmp_path, monkeypatch):
    squeue = tmp_path / "squeue"
    squeue.write_text('#!/bin/sh\necho 7_0\ncase " $* " in *" --all "*) echo 7_1 ;; esac\n')
    squeue.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert Queue(tmp_path).jobs() == ["7_0", "7_1"]
