"""Whole jobs on the stand-in for a GPU, which needs none."""

import pytest
import torch

from ouda_core import Adapter
from ouda_core.testing.second_device import DEVICE, SecondDevice


@pytest.fixture
def second_device(monkeypatch):
    for module in ("engine.engine", "fitting.stage", "fitting.training"):
        monkeypatch.setattr(f"ouda_core.{module}.choose_device", lambda _: DEVICE)
    with SecondDevice():
        yield


@pytest.mark.usefixtures("second_device")
def test_every_method_runs_and_saves(each_method, images, run):
    finished = run(images, f"method={each_method}", "method.iterations=1", "monitor=[swd]", "cache=false")
    assert finished.adapter.predict(torch.zeros(2, 1, 8, 8)).shape == (2, 3)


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
