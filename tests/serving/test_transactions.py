"""A step and a `learn` happen wholly or not at all, and a copy of an adapter is its own."""

import copy
import itertools
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from torch import nn

import ouda_core
from ouda_core import Adapter

SHIFT = [4, 0, 0, 1, 1, 1]
CORE = str(Path(ouda_core.__file__).parent)


def differences(state, other):
    return [
        key
        for key in state.keys() | other.keys()
        if not (key in state and key in other and state[key].equal(other[key]))
    ]


def interrupted(call, at):
    """Whether the call lasted until the `at`-th function of the engine or the session, where Ctrl-C came."""
    calls = itertools.count()

    def trace(frame, event, argument):
        file = frame.f_code.co_filename
        watched = file.startswith((f"{CORE}/engine", f"{CORE}/serving"))
        # A generator's own frame is also entered to close a transaction that has already ended well.
        if (
            watched
            and frame.f_code.co_name not in ("step", "_transaction", "<genexpr>")
            and next(calls) == at
        ):
            raise KeyboardInterrupt

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize("method", ["auto", "tent"])
@pytest.mark.parametrize("action", ["step", "learn"])
def test_ctrl_c_at_any_call_leaves_no_trace(wrap, draw, feed, method, action):
    adapter, (rows, labels) = wrap(method), draw(120, 1, shift=SHIFT)
    adapter.max_pending = 30
    feed(adapter, rows[:100], labels[:100])
    call = {
        "step": lambda: adapter.step(rows[100:], ids=range(100, 120)),
        "learn": lambda: adapter.learn(range(80, 100), labels[80:100]),
    }[action]
    before, at = adapter.state_dict(), 0
    while interrupted(call, at):
        assert differences(adapter.state_dict(), before) == [], at
        at += 3
    assert at > 20
    assert differences(adapter.state_dict(), before)


def test_a_plugin_that_raises_as_it_keeps_rows_leaves_no_trace(network, draw, tmp_path):
    (plugin := tmp_path / "forgetful.py").write_text(
        "from ouda_core import Entry, Memory, hookimpl\n"
        "class Forgetful(Memory):\n"
        "    def keep_for_labels(self, model, target, answer): raise OSError('the disk is full')\n"
        "    def learn_from_labels(self, model, rows, labels): pass\n"
        "@hookimpl\n"
        "def ouda_register(): return [Entry('memory', 'forgetful', Forgetful, 'Fails.')]\n"
    )
    method = {"aligners": ["entropy"], "memories": ["forgetful"], "source_free": True}
    adapter = Adapter.wrap(network, source=draw(100, 0), method=method, plugins=[plugin])
    before = adapter.state_dict()
    with pytest.raises(OSError, match="disk is full"):
        adapter.step(draw(20, 1, shift=SHIFT)[0], ids=range(20))
    assert differences(adapter.state_dict(), before) == []


def step_twice(adapter, rows):
    adapter.step(rows)
    return adapter.step(rows).numpy()


def test_a_worker_process_and_a_shallow_copy_leave_the_original_alone(wrap, draw):
    adapter, rows = wrap("tent"), draw(60, 1, shift=SHIFT)[0]
    adapter.step(rows)
    before = adapter.state_dict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        elsewhere = pool.apply(step_twice, (adapter, rows))
    assert step_twice(copy.copy(adapter), rows) == pytest.approx(elsewhere, abs=1e-5)
    assert differences(adapter.state_dict(), before) == []


def test_a_memory_that_has_nothing_to_correct_is_named():
    def told(*norm, **method):
        module = nn.Sequential(nn.Conv2d(3, 4, 3), *norm, nn.Flatten(), nn.Linear(4, 3)).eval()
        method |= {"memories": ["moments"], "source_free": True}
        return " ".join(Adapter.wrap(module, shape=(3, 3, 3), method=method).notices)

    assert "nothing to correct" not in told(nn.BatchNorm2d(4))
    assert "`moments` has nothing to correct, since the model has neither batch norm" in told()
    assert "no batch norm is left among the frozen layers" in told(nn.BatchNorm2d(4), aligners=["entropy"])


def test_files_pass_through_the_networks_prepare(tmp_path, draw, cli):
    (plugin := tmp_path / "negated.py").write_text(
        "import numpy as np, torch\n"
        "from ouda_core import Backbone, Entry, Network, hookimpl\n"
        "class Negated(Backbone):\n"
        "    def build(self, inputs, classes, *, load_weights):\n"
        "        return Network(head=torch.nn.Linear(6, classes), example=np.zeros((1, 6)),\n"
        "            prepare=lambda batch: -torch.tensor(np.asarray(batch)).float())\n"
        "@hookimpl\n"
        "def ouda_register(): return [Entry('backbone', 'negated', Negated, 'Negates.')]\n"
    )
    backbone = {"name": "negated", "train": "head", "iterations": 300, "learning_rate": 0.1}
    adapter = Adapter.fit(
        {"source": draw(300, 0), "backbone": backbone, "plugins": [plugin], "method": "source-only"}
    )
    rows, labels = draw(100, 1)
    assert (adapter.step(rows).argmax(1).numpy() == labels).mean() > 0.9
    adapter.save(tmp_path / "model.ouda")
    np.save(tmp_path / "rows.npy", rows)
    cli(
        "adapt",
        tmp_path / "model.ouda",
        tmp_path / "rows.npy",
        "--out",
        tmp_path / "out.csv",
        "--plugin",
        plugin,
    )
    assert (pd.read_csv(tmp_path / "out.csv").iloc[:, 1] == labels).mean() > 0.9
