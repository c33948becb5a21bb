"""Real processes, killed at random moments."""

import multiprocessing
import random
import time
from pathlib import Path

import numpy as np
import pytest

from ouda_core import Adapter
from ouda_core.cli import main

pytestmark = pytest.mark.slow

STEPS = 60
QUICK = ("backbone.iterations=20", "backbone.bottleneck=8", "method.iterations=2")


@pytest.fixture(scope="module")
def start():
    """Starts a command in a fork of one process that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["ouda_core.experiments.run", "ouda_core.deploy.commands", "torch._dynamo"]
    )

    def start(*words):
        process = context.Process(target=main, args=([str(word) for word in words],))
        process.start()
        return process

    return start


def lines_in(file):
    return file.read_bytes().count(b"\n") if file.exists() else 0


@pytest.mark.parametrize(
    ("command", "method"), [("run", "dann-sfd"), ("run", "auto"), ("adapt", "sdaup"), ("adapt", "mcc-ewc")]
)
def test_five_kills_change_no_byte(command, method, start, made, cli, same, tmp_path):
    np.save(target := tmp_path / "t.npy", np.random.default_rng(0).normal(size=(10 * STEPS + 1, 6)))
    config = [f"source={made / 'source.npz'}", f"method={method}", *QUICK]
    config += ["method.aligners.dann.hidden=16"] if method == "dann-sfd" else []
    cli("fit", *config, "--out", "m.ouda")

    def job(name, seconds):
        common = ("stream.batch_size=10", f"checkpoint_seconds={seconds}", "--resume", "--out")
        if command == "run":
            return start("run", *config, f"target={target}", *common, tmp_path / name)
        inputs = (tmp_path / "m.ouda", target, "--source", made / "source.npz")
        return start("adapt", *inputs, *common, answers(name), "--save", model(name))

    def answers(name):
        return tmp_path / name / "predictions.csv"

    def model(name):
        return tmp_path / name / "checkpoint.ouda"

    whole = job("whole", 60)
    moments = random.Random(f"{command} {method}")
    # One kill before the first answer, and four at any point of a step or of a checkpoint's writing.
    for step in [0, *sorted(moments.sample(range(1, STEPS - 20), 4))]:
        process = job("broken", moments.choice([0, 0, 0.03]))
        reached = max(10 * step, lines_in(answers("broken")) + 1) if step else 0
        while process.is_alive() and not (
            (tmp_path / "broken").exists() and lines_in(answers("broken")) >= reached
        ):
            time.sleep(0.001)
        time.sleep(moments.uniform(0, 0.01))
        process.kill()
        process.join()
        assert process.exitcode == -9
    for process in (job("broken", 60), whole):
        process.join()
        assert process.exitcode == 0

    assert answers("broken").read_bytes() == answers("whole").read_bytes()
    assert lines_in(answers("broken")) == 10 * STEPS + 2
    assert same(*(Adapter.load(model(name)).state_dict() for name in ("broken", "whole")))
    assert not list(Path(tmp_path).rglob("*.partial"))
    if command == "run":
        assert (tmp_path / "broken/steps.jsonl").read_bytes() == (tmp_path / "whole/steps.jsonl").read_bytes()
