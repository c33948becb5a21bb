"""`ouda adapt --by`, here and on a Dask cluster."""

import csv
import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from ouda_core import Adapter, Fleet
from ouda_core.deploy.answers import Answers

KEYS = ["door", "../../yard", "=1+1", "7", "drifts"]
BLOCKS = ("block_size=60", "partitions=2", "stream.batch_size=8", "--probabilities", "--unknown")


def write(file, header, lines):
    with Path(file).open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *lines])


def readings(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    return 2 * np.eye(3, 4)[labels] + random.normal(size=(count, 4)), labels


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by")
    write(
        folder / "source.csv",
        [*"abcd", "label"],
        ([*row, y] for row, y in zip(*readings(300, 0), strict=True)),
    )
    Adapter.fit({"source": str(folder / "source.csv")}, "backbone.iterations=20").save(folder / "model.ouda")
    return folder / "model.ouda"


@pytest.fixture
def log(cli):
    values, keys = readings(240, 1)[0], np.random.default_rng(2).choice(KEYS, 240)
    values[keys == "drifts", 0] += 6
    write(
        "log.csv", ["device", *"abcd"], lines := [[key, *row] for key, row in zip(keys, values, strict=True)]
    )
    return lines


@pytest.fixture
def adapt(cli, fitted, log):
    def adapt(out, *words, model=fitted, table="log.csv", **how):
        return cli("adapt", model, table, "--by", "device", "--out", out, *words, **how)

    return adapt


def after_block(monkeypatch, number, action):
    record, calls = Answers.record, []

    def recorded(*arguments):
        calls.append(0)
        if len(calls) == number:
            action()
        return record(*arguments)

    monkeypatch.setattr(Answers, "record", recorded)


def test_each_key_is_answered_as_a_job_on_its_own_rows(adapt, cli, fitted, log, rows):
    ended = adapt("all.csv", "--unknown", "--save", "fleet.ouda")
    assert "on for 1 of 5 keys.\n`drifts`: " in ended.out
    answers = rows("all.csv")
    assert [each["key"] for each in answers] == [line[0].replace("=", "'=") for line in log]
    assert [each["sample"] for each in answers] == list(map(str, range(240)))
    for key in ("door", "drifts"):
        write(f"{key}.csv", "abcd", [line[1:] for line in log if line[0] == key])
        cli("adapt", fitted, f"{key}.csv", "--out", "own.csv", "--unknown", "--overwrite")
        for own, shared in zip(
            rows("own.csv"), (each for each in answers if each["key"] == key), strict=True
        ):
            for name in ("confidence", "unknown"):
                assert float(own.pop(name)) == pytest.approx(float(shared[name]), abs=2e-4, rel=1e-4)
            assert own.items() - {("sample", own["sample"])} <= shared.items()
    assert sorted(Fleet.load("fleet.ouda").keys) == sorted(KEYS)
    look = json.loads(Path("all.csv.snapshots/health.jsonl").read_text().splitlines()[-1])
    assert (look["answered"], list(look["alarms"])) == (240, ["drifts"])
    write("checked.csv", ["sample", "label"], [[each["sample"], each["prediction"]] for each in answers])
    assert "give `ouda adapt` the flag --probabilities" in cli("score", "all.csv", "checked.csv").out
    assert "has no report" in cli("report", "all.csv", status=2).err


@pytest.mark.parametrize("stop", ["signal", "crash"])
def test_a_job_resumes_exactly(adapt, log, monkeypatch, stop):
    def crash():
        raise MemoryError

    adapt("whole.csv", *BLOCKS, "--save", "whole.ouda")
    words = ("broken.csv", *BLOCKS, "checkpoint_seconds=0", "max_in_memory=2", "--save", "broken.ouda")
    if stop == "signal":
        after_block(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGTERM))
        adapt(*words, status=1)
    else:
        after_block(monkeypatch, 3, crash)
        with pytest.raises(MemoryError):
            adapt(*words)
    assert len(Path("broken.csv").read_text().splitlines()) == 121
    assert "block_size was 60" in adapt(*words, "block_size=50", "--resume", status=2).err
    write("other.csv", ["device", *"abcd"], [["new", *log[0][1:]], *log[1:]])
    assert "have changed" in adapt(*words, "--resume", table="other.csv", status=2).err
    adapt(*words, "--resume")
    for name in ("{}.csv", "{}.csv.snapshots/health.jsonl", "{}.ouda"):
        assert Path(name.format("broken")).read_bytes() == Path(name.format("whole")).read_bytes()


def test_a_later_job_goes_on_with_the_keys(adapt, cli, log, rows):
    adapt("whole.csv", *BLOCKS)
    write("monday.csv", ["device", *"abcd"], log[:120])
    write("tuesday.csv", ["device", *"abcd"], log[120:])
    adapt("first.csv", *BLOCKS, "--save", "fleet.ouda", table="monday.csv")
    adapt("second.csv", *BLOCKS, model="fleet.ouda", table="tuesday.csv")
    assert [each["p(0)"] for each in rows("second.csv")] == [each["p(0)"] for each in rows("whole.csv")[120:]]
    assert "holds a fleet" in cli("adapt", "fleet.ouda", "log.csv", "--out", "a.csv", status=2).err
    assert "with their own" in adapt("a.csv", "method=mixed", model="fleet.ouda", status=2).err
    cli("reset", "fleet.ouda", "--out", "plain.ouda")
    assert Adapter.load("plain.ouda").health().samples == 0


def test_the_manual_s_example(cli, fitted, log):
    page = (Path(__file__).parents[2] / "docs/deploy.md").read_text("utf-8").partition("## Many devices")[2]
    command, code = re.findall(r"(?s)```\w+\n(.*?)```", page)[:2]
    shutil.copy(fitted, "table.ouda")
    cli(*command.split()[1:])
    exec(code, names := {"rows": [line[1:] for line in log[:3]], "devices": ["door", "new", "new"]})
    assert (next(iter(names["worst"])), len(names["worst"])) == ("drifts", 6)


def test_the_key_may_be_a_column_of_the_model(cli, fitted, rows):
    write("log.csv", "abcd", [[0.1, 0.2, 0.3, key] for key in ("1", "2", "1.0")])
    cli("adapt", fitted, "log.csv", "--by", "d", "--out", "a.csv")
    assert [each["key"] for each in rows("a.csv")] == ["1", "2", "1"]


def test_refusals(adapt, cli, fitted, log, made):
    write("gap.csv", ["device", *"abcd"], [log[0], ["", *log[1][1:]]])
    write("keyless.csv", "abcd", [log[0][1:]])
    for cause, table, *words in [
        ("line 3: `device` is empty", "gap.csv"),
        ("no column `device` for the keys", "keyless.csv"),
        ("must be a table", made / "target.npz"),
        ("must be a table", "-"),
        ("answered in order", "log.csv", "stream=shuffled"),
        ("no late labels", "log.csv", "--labels", "log.csv"),
    ]:
        assert cause in adapt("a.csv", *words, table=table, status=2).err
    assert "add --by" in cli("adapt", fitted, "log.csv", "--out", "a.csv", "--cluster", "", status=2).err
    assert "is empty" in adapt("a.csv", "--cluster", "", status=2).err
    assert not Path("a.csv").exists()


@pytest.mark.slow
def test_a_scheduler_that_does_not_answer(adapt):
    import dask.distributed

    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "no Dask scheduler answers" in adapt("a.csv", "--cluster", address, status=2).err


@pytest.mark.slow
def test_a_cluster_gives_the_serial_answers_even_if_a_worker_is_killed(adapt, monkeypatch):
    from distributed import Client, LocalCluster

    adapt("serial.csv", *BLOCKS)
    # Even with no dashboard a scheduler serves HTTP, by default on every interface.
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        mock.patch.dict(os.environ),  # Dask sets its workers' variables here.
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=private,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        words = (*BLOCKS, "--cluster", cluster.scheduler_address)
        adapt("cluster.csv", *words)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        gather, victim, calls = Client.gather, min(client.run(os.getpid).values()), []

        def gather_after_a_kill(*arguments):
            calls.append(0)
            if len(calls) == 2:  # The second block's tasks are out.
                os.kill(victim, signal.SIGKILL)
            return gather(*arguments)

        monkeypatch.setattr(Client, "gather", gather_after_a_kill)
        adapt("killed.csv", *words)
        assert len(calls) == 4
    assert (
        Path("serial.csv").read_bytes() == Path("cluster.csv").read_bytes() == Path("killed.csv").read_bytes()
    )
