"""What trains, what adapts, where the trunk ends, and how often it runs."""

import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Adapter
from ouda_core.config.plan import plan_source
from ouda_core.config.reading import open_config
from ouda_core.fitting.stage import build_network
from ouda_core.trunk.trunk import Trunk

PARTS = {
    "none": [],
    "head": [],
    "bottleneck": ["bottleneck"],
    "last-stage": ["last_stage", "bottleneck"],
    "all": ["body", "last_stage", "bottleneck"],
}
NORMS = ("body.1.", "body.5.", "last_stage.1.", "bottleneck.1.")


def snapshot(network):
    """Weights and statistics, less the biases before a batch norm, whose gradient is zero."""
    state = network.as_module().state_dict()
    return {key: value.clone() for key, value in state.items() if not key.endswith(("tracked", ".0.bias"))}


def changed(before, network):
    return {key for key, value in snapshot(network).items() if not torch.equal(value, before[key])}


def trunk_parts(adapter):
    return [name for name, _ in adapter._session.engine.trunk.layers.named_children()]


@pytest.mark.parametrize("train", PARTS)
def test_what_trains_on_the_source(images, train):
    images["backbone"]["train"] = train
    before = snapshot(build_network(plan_source(open_config(images)).blueprint, load_weights=True))
    trained = (*PARTS[train], "head") if train != "none" else ()
    assert changed(before, Adapter.fit(images)._session.engine.network) == {
        k for k in before if k.startswith(trained)
    }


@pytest.mark.parametrize("statistics", ["source", "running"])
@pytest.mark.parametrize("adapt", [None, "none", "norm", "bottleneck", "last-stage", "all"])
@pytest.mark.parametrize("train", ["head", "bottleneck", "last-stage", "all"])
def test_what_adapts_on_the_stream(images, train, adapt, statistics):
    images["backbone"]["train"] = train
    images["method"] = {"name": "mcc", "iterations": 1, "adapt": adapt, "statistics": statistics}
    if (train, adapt) == ("head", "bottleneck"):
        with pytest.raises(ValueError, match="no weights within `bottleneck`"):
            Adapter.fit(images)
        return
    adapter = Adapter.fit(images)
    before = snapshot(adapter._session.engine.network)
    adapter.step(np.load(images["target"])["x"][:8])

    scope = NORMS if adapt == "norm" else tuple(PARTS[adapt or train])
    expected = {key for key in before if key.startswith((*scope, "head")) and "running" not in key}
    if statistics != "source":
        expected |= {key for key in before if key.startswith(scope or NORMS) and "running" in key}
    assert changed(before, adapter._session.engine.network) == expected
    moving = {key.split(".")[0] for key in expected}
    assert trunk_parts(adapter) == [part for part in ("body", "last_stage") if not moving & {"body", part}]


@pytest.mark.parametrize(
    ("method", "moves"),
    [
        ({"name": "mcc"}, True),
        ({"name": "sdaup"}, True),
        ({"name": "mcc", "source_free": True}, False),
        ({"name": "mcc", "head": "frozen"}, False),
        ({"name": "mcc", "source_free": True, "head": "train"}, True),
    ],
)
def test_the_head_trains_when_a_reference_holds_it(vectors, method, moves):
    adapter = Adapter.fit(vectors | {"method": method | {"iterations": 1}})
    before = snapshot(adapter._session.engine.network)
    adapter.step(np.load(vectors["target"])["x"][:8])
    assert ("head.weight" in changed(before, adapter._session.engine.network)) is moves


def test_the_trunk_runs_once_for_each_sample_and_never_again(run, images, tmp_path, monkeypatch):
    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "cache"))
    images["backbone"]["train"] = "bottleneck"
    sizes, original = [], Trunk.__call__
    monkeypatch.setattr(
        Trunk, "__call__", lambda self, batch: sizes.append(len(batch)) or original(self, batch)
    )

    def computed():
        """Less the single samples that are run to learn the output's shape."""
        assert sizes.count(1) <= 3
        total = sum(size for size in sizes if size > 1)
        sizes.clear()
        return total

    assert run(images, "stream.name=epochs", "stream.epochs=2").result["embedded"] == computed() == 36 + 24
    monkeypatch.setattr("ouda_core.fitting.training._train", lambda *_: pytest.fail("trained again"))
    assert run(images, "method.name=sdaup").result["embedded"] == computed() == 0

    inputs, labels = np.load(images["target"]).values()
    inputs[:2] = 255 - inputs[:2]
    np.savez(tmp_path / "edited.npz", x=inputs[::-1], y=labels[::-1])
    assert run(images, f"target={tmp_path / 'edited.npz'}").result["embedded"] == computed() == 2


@pytest.mark.parametrize("change", ["seed=1", "backbone.learning_rate=0.02", "source={data}/test.npz"])
def test_a_cached_source_model_serves_only_its_own_config(vectors, data, change):
    change, batch = change.format(data=data), np.load(vectors["target"])["x"]
    plain, cached = Adapter.fit(vectors).predict(batch), Adapter.fit(vectors, change).predict(batch)
    assert torch.equal(cached, Adapter.fit(vectors, change, "cache=false").predict(batch))
    assert not torch.equal(cached, plain)


def test_outputs_too_large_to_hold_give_the_same_run(run, images, monkeypatch):
    images["backbone"]["train"] = "last-stage"
    in_memory = run(images)
    monkeypatch.setattr("ouda_core.trunk.trunk._HELD_NUMBERS", 0)
    in_memory.assert_same_as(run(images))


def test_the_body_adapts_at_its_own_rate(images):
    def moves(factor):
        adapter = Adapter.fit(images, "method.iterations=1", f"method.optimizer.body_factor={factor}")
        network = adapter._session.engine.network
        before = snapshot(network)
        adapter.step(np.load(images["target"])["x"][:8])
        keys = ("body.0.weight", "last_stage.0.weight", "bottleneck.0.weight", "head.weight")
        return torch.stack([nn.functional.l1_loss(snapshot(network)[key], before[key]) for key in keys])

    assert (moves(0.5) / moves(1)).tolist() == pytest.approx([0.5, 0.5, 1, 1], rel=1e-2)
