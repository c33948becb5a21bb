"""Whole jobs on the stand-in for a GPU, which needs none. Like Apple's, it has no float64."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

from ouda_core import Adapter
from ouda_core.testing.second_device import DEVICE, SecondDevice


@contextmanager
def on_second_device():
    with pytest.MonkeyPatch.context() as patch, SecondDevice(float64=False):
        for module in ("engine.engine", "fitting.stage", "fitting.training"):
            patch.setattr(f"ouda_core.{module}.choose_device", lambda _: DEVICE)
        yield


@pytest.fixture
def second_device():
    with on_second_device():
        yield


@pytest.mark.usefixtures("second_device")
def test_every_method_runs_and_saves(each_method, images, run):
    finished = run(images, f"method={each_method}", "method.iterations=1", "monitor=[swd]", "cache=false")
    assert finished.adapter.predict(torch.zeros(2, 1, 8, 8)).shape == (2, 3)


@pytest.mark.usefixtures("second_device")
def test_the_stand_in_refuses_float64():
    with pytest.raises(TypeError, match="float64"):
        torch.zeros(2, device=DEVICE).double()


@pytest.mark.usefixtures("second_device")
def test_the_default_runs_on_a_table_under_every_monitor(vectors, run):
    monitors = ["swd", "sinkhorn", "mmd", "proxy-a"]
    config = vectors | {"backbone": "auto", "method": "auto", "monitor": monitors}
    assert run(config, "backbone.iterations=5", "cache=false").result["accuracy"]["online"] > 50


def test_a_model_from_the_cpu_goes_on_as_it_would_there(vectors, tmp_path):
    inputs, labels = np.load(vectors["target"]).values()
    first, second = np.array_split(inputs[labels.argsort()], 2)
    adapter = Adapter.fit(vectors, "method=track")
    adapter.step(first)
    adapter.save(tmp_path / "a.ouda")
    with on_second_device():
        found = Adapter.load(tmp_path / "a.ouda").step(second)
        # Another method takes over what the file's memories took from the source.
        Adapter.load(tmp_path / "a.ouda", method={"name": "track", "iterations": 2}).step(second)
    torch.testing.assert_close(found, adapter.step(second))


CPU_STATE = """
import torch

from ouda_core import Entry, Memory, hookimpl


class Counts(Memory):
    def setup(self, model):
        self.counts = torch.zeros(2)


@hookimpl
def ouda_register():
    return [Entry("memory", "counts", Counts)]
"""


@pytest.mark.usefixtures("second_device")
def test_a_memory_with_state_on_the_cpu_can_be_saved(vectors, tmp_path):
    (plugin := tmp_path / "counts.py").write_text(CPU_STATE)
    config = vectors | {"method": {"memories": ["counts"], "source_free": True}, "plugins": [str(plugin)]}
    Adapter.fit(config, "cache=false").save(tmp_path / "a.ouda")
    assert Adapter.load(tmp_path / "a.ouda", plugins=[plugin]).state_dict()["memories.0.counts"].shape == (2,)
