"""The model file: its format, what it holds, and loading it with another method."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from safetensors import safe_open

from ouda_core import Adapter, UserError

# Format 1, written by hand. Users hold such files: never edit this to make a test pass.
DESCRIPTION = """{
  "format": 1, "ouda": "0.1.0",
  "inputs": {"kind": "vectors", "shape": [2], "columns": ["width", "height"]},
  "preprocessing": null, "classes": ["pen", "mug"], "head": null,
  "backbone": {"name": "features", "train": "bottleneck", "bottleneck": 2, "embedding": "linear"},
  "method": {
    "aligners": [], "memories": [{"name": "ewc", "weight": 1.0}], "source_free": true, "iterations": 1,
    "adapt": "bottleneck", "head": "frozen", "statistics": "source",
    "optimizer": {"name": "sgd", "learning_rate": 0.1, "momentum": 0.5, "weight_decay": 0.0}
  },
  "method_names": [], "origins": {}, "seed": 0, "source": "0123456789abcdef0123456789abcdef",
  "unchanged": [
    "model.encoder.bottleneck.0.weight", "model.head.weight", "model.head.bias",
    "memories.0.anchor", "memories.0.fisher"
  ],
  "extra": {}
}"""
TENSORS = {
    "network.body.mean": [1.0, 1.0],
    "network.body.scale": [2.0, 2.0],
    "network.bottleneck.0.weight": [[1.0, 0.0], [0.0, 1.0]],
    "network.bottleneck.0.bias": [0.0, 0.0],
    "network.head.weight": [[1.0, 0.0], [0.0, 1.0]],
    "network.head.bias": [0.0, 0.0],
    "fitted.memories.0.anchor": [1.0, 0.0, 0.0, 1.0, 0.0, 0.0],
    "fitted.memories.0.fisher": [1.0] * 6,
    "live.model.encoder.bottleneck.0.bias": [0.0, 3.0],
    "live.optimizer.0.momentum_buffer": [[0.0, 0.0], [0.0, 0.0]],
    "live.optimizer.1.momentum_buffer": [0.0, 2.0],
    "live.steps": 7,
}


def write(file, description=DESCRIPTION, without=None):
    tensors = {key: torch.tensor(value) for key, value in TENSORS.items() if key != without}
    tensors["live.random"] = torch.Generator().manual_seed(0).get_state()
    safetensors.torch.save_file(tensors, file, {"ouda": description})
    return file


def test_a_file_of_format_1_loads(tmp_path):
    adapter = Adapter.load(write(tmp_path / "old.ouda"))
    sample = [[5.0, 1.0]]
    assert adapter.classes == ("pen", "mug")
    assert torch.allclose(adapter.predict(sample, adapted=False), torch.tensor([[2.0, 0.0]]).softmax(1))
    assert torch.allclose(adapter.predict(sample), torch.tensor([[2.0, 3.0]]).softmax(1))
    # The penalty's gradient is 3, so the momentum becomes 4, and Nesterov's step is 0.1 × (3 + 2).
    assert torch.allclose(adapter.step(sample), torch.tensor([[2.0, 2.5]]).softmax(1))


def test_what_is_saved_today_only_adds_to_format_1(tmp_path):
    Adapter.load(write(tmp_path / "old.ouda")).save(tmp_path / "new.ouda")
    with safe_open(tmp_path / "new.ouda", "pt") as saved:
        assert set(saved.keys()) == {
            *TENSORS,
            "live.random",
            "live.pending.limit",
            "live.waiting",
            "live.fallback_by",
        }
        description = json.loads(saved.metadata()["ouda"])
    assert description.keys() == {*json.loads(DESCRIPTION), "class_counts", "checksum", "reach"}
    assert description["format"] == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"description": '{"format": 99}'}, "has format 99.*upgrade"),
        ({"description": '{"format": 1}'}, "not a model that ouda saved"),
        ({"description": "["}, "damaged"),
        ({"description": DESCRIPTION.replace('"ewc"', '"rare"')}, "there is no memory `rare`"),
        ({"without": "network.head.bias"}, "does not fit.*head.bias"),
        ({"without": "fitted.memories.0.anchor"}, "does not fit.*anchor"),
    ],
)
def test_a_file_that_cannot_be_used_gets_a_message(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        Adapter.load(write(tmp_path / "a.ouda", **change))


@pytest.mark.parametrize("kept", [0, 4, 100, -1])
def test_a_truncated_file_gets_a_message(model, tmp_path, kept):
    (tmp_path / "a.ouda").write_bytes(model.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"a\.ouda is truncated"):
        Adapter.load(tmp_path / "a.ouda")


@pytest.mark.parametrize("method", ["auto", "sdaup"])
def test_a_source_free_model_needs_and_holds_nothing_of_the_source(
    method, fit, made, target, tmp_path, monkeypatch
):
    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "secret-patients.npz"
    shutil.copy(made / "source.npz", source)
    fit(method, source=source).save(tmp_path / "a.ouda")
    source.unlink()
    shutil.rmtree(tmp_path / "cache")

    content = (tmp_path / "a.ouda").read_bytes()
    assert b"secret" not in content
    assert str(tmp_path).encode() not in content
    assert not any(row[:2].tobytes() in content for row in np.load(made / "source.npz")["x"])
    assert Adapter.load(tmp_path / "a.ouda").step(target).shape == (41, 3)
    assert not (tmp_path / "cache").exists()


def test_a_pretrained_trunk_travels_in_the_file(made, frames, tmp_path):
    timm = pytest.importorskip("timm")
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")
    backbone = {"name": "timm", "model": "test_resnet", "weights": tmp_path / "w.safetensors", "size": 32}
    adapter = Adapter.fit(
        {"source": str(made / "day"), "backbone": backbone | {"iterations": 2}, "method": "source-only"}
    )
    adapter.save(tmp_path / "a.ouda")
    (tmp_path / "w.safetensors").unlink()
    assert torch.equal(Adapter.load(tmp_path / "a.ouda").predict(frames), adapter.predict(frames))


def test_another_method_with_the_source_is_that_method_as_fitted(fit, made, target, tmp_path, same):
    adapter = fit("sdaup")
    adapter.step(target)
    adapter.save(tmp_path / "a.ouda")
    method = {"name": "mcc-sfd", "iterations": 2}
    switched, direct = (
        Adapter.load(tmp_path / "a.ouda", method=method, source=made / "source.npz"),
        fit("mcc-sfd"),
    )
    assert "starts from the fitted model" in switched.notices[0]
    assert torch.equal(switched.step(target), direct.step(target))
    assert same(switched.state_dict(), direct.state_dict())


def test_another_method_reuses_a_memory_whatever_its_weight_and_place(fit, target, tmp_path):
    def method(*memories, **more):
        return {"aligners": ["mcc"], "memories": list(memories), "source_free": True, "iterations": 2} | more

    adapter = fit(method("gmm", "ewc"))
    adapter.save(file := tmp_path / "a.ouda")
    switched = Adapter.load(file, method=method({"name": "ewc", "weight": 3}, head="train"))
    assert torch.equal(switched.state_dict()["memories.0.fisher"], adapter.state_dict()["memories.1.fisher"])
    switched.step(target)
    for other in (method({"name": "ewc", "samples": 5}, head="train"), method("ewc", head="frozen")):
        with pytest.raises(UserError, match=r"`ewc` must see the labelled source.*--source"):
            Adapter.load(file, method=other)


def test_source_batches_come_only_from_the_source_of_the_fit(fit, made, target, tmp_path):
    fit("mcc-sfd").save(file := tmp_path / "a.ouda")
    assert Adapter.load(file).predict(target).shape == (41, 3)
    with pytest.raises(UserError, match=r"draws source batches.*--source"):
        Adapter.load(file).step(target)
    source = dict(np.load(made / "source.npz"))
    np.savez(tmp_path / "reversed.npz", x=source["x"][::-1], y=source["y"][::-1], classes=source["classes"])
    with pytest.raises(UserError, match="in the same order"):
        Adapter.load(file, source=tmp_path / "reversed.npz")
    np.savez(tmp_path / "moved.npz", **source)
    assert Adapter.load(file, source=tmp_path / "moved.npz").step(target).shape == (41, 3)


@pytest.mark.parametrize("width", [6, 300])
def test_a_loaded_alarm_goes_on_to_the_last_bit(width, tmp_path, same):
    random, labels = np.random.default_rng(0), np.arange(48) % 3
    source = (3 * np.eye(3, width)[labels] + random.normal(size=(48, width))).astype(np.float32)
    adapter = Adapter.fit({"source": (source, labels), "backbone": {"name": "features", "iterations": 2}})
    for number, batch in enumerate(random.normal(2, size=(4, 30, width))):
        adapter.save(file := tmp_path / f"{number}.ouda")
        (loaded := Adapter.load(file)).step(batch)
        adapter.step(batch)
        assert same(adapter.state_dict(), loaded.state_dict())
    assert adapter.health().alarm
