"""What older releases stored. Users hold such files: never edit the layouts here to make a test pass."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

import ouda_core
from ouda_core import Adapter, UserError
from ouda_core.cli import main

DESCRIPTION = """{
  "format": 1, "ouda": "0.1.0",
  "inputs": {"kind": "vectors", "shape": [2], "columns": null},
  "preprocessing": null, "classes": ["pen", "mug"], "head": null,
  "backbone": {"name": "features", "train": "bottleneck", "bottleneck": 2, "embedding": "linear"},
  "method": {
    "aligners": [], "memories": [{"name": "prior", "weight": 1.0, "shares": "even"}], "source_free": true,
    "iterations": 1, "adapt": "none", "head": "frozen", "statistics": "source"
  },
  "method_names": [], "origins": {}, "seed": 0, "source": null,
  "unchanged": [
    "model.encoder.bottleneck.0.weight", "model.encoder.bottleneck.0.bias", "model.head.weight",
    "model.head.bias", "memories.0.belief.credit", "memories.0.earlier.credit"
  ],
  "extra": {}
}"""


def belief(prefix, counts, evidence):
    shares = (np.array(counts) + 1) / sum(np.array(counts) + 1)
    state = {"counts": counts, "recent": shares, "predictors": np.tile(shares, (4, 1)), "credit": [0.25] * 4}
    state |= {"evidence:number": evidence, "lead:number": 0, "lead_samples:number": 0}
    return {
        f"{prefix}.{name}.{key}": torch.tensor(value, dtype=torch.float64)
        for name in ("belief", "earlier")
        for key, value in state.items()
    }


def with_prior(file, shares, evidence):
    """Its logits are its input, and it has answered `pen` eight times and `mug` twice."""
    tensors = {"network.body.mean": torch.zeros(2), "network.body.scale": torch.ones(2)}
    for layer in ("network.bottleneck.0", "network.head"):
        tensors |= {f"{layer}.weight": torch.eye(2), f"{layer}.bias": torch.zeros(2)}
    live = belief("live.memories.0", [8, 2], evidence)
    tensors |= belief("fitted.memories.0", [0, 0], -10) | {k: live[k] for k in live if "credit" not in k}
    tensors |= {"live.steps": torch.tensor(1), "live.random": torch.Generator().manual_seed(0).get_state()}
    safetensors.torch.save_file(tensors, file, {"ouda": DESCRIPTION.replace("even", shares)})
    return file


@pytest.mark.parametrize(("shares", "expected"), [("even", [0.5, 0.5]), ("stream", [9 / 12, 3 / 12])])
def test_a_model_with_prior_predicts_as_it_did(tmp_path, shares, expected):
    Adapter.load(with_prior(tmp_path / "old.ouda", shares, 5)).save(tmp_path / "new.ouda")
    for file in ("old.ouda", "new.ouda"):
        adapter = Adapter.load(tmp_path / file)
        assert adapter.predict([[0.0, 0.0]])[0].tolist() == pytest.approx(expected)
        adapter.reset()
        assert adapter.predict([[0.0, 0.0]])[0].tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(("evidence", "leans"), [(-5, False), (5, True)])
def test_it_goes_on_in_a_run_or_outside_one(tmp_path, evidence, leans):
    adapter = Adapter.load(with_prior(tmp_path / "old.ouda", "even", evidence))
    assert (adapter.step([[0.0, 0.0]])[0, 0] > 0.6) == leans


@pytest.mark.slow
def test_a_run_with_prior_resumes_is_reported_and_runs_again(vectors, tmp_path):
    old, checkpoint = tmp_path / "old", tmp_path / "old/checkpoint.ouda"
    result = ouda_core.run(vectors, "method={memories: [runs], source_free: true}", out=old)
    stored = {"name": "prior", "weight": 1.0, "shares": "even"}
    config = (old / "config.yaml").read_text().replace("name: runs", "name: prior\n    weight: 1.0")
    newer = ("stay:", "burst:", "evidence:")
    lines = [line for line in config.splitlines() if not line.strip().startswith(newer)]
    (old / "config.yaml").write_text("\n".join(lines))
    with safetensors.safe_open(checkpoint, "pt") as opened:
        description = json.loads(opened.metadata()["ouda"]) | {"format": 2}
    del description["checksum"]
    description["method"]["memories"] = description["extra"]["identity"]["method"]["memories"] = [stored]
    tensors = {k: v for k, v in safetensors.torch.load_file(checkpoint).items() if "memories.0" not in k}
    tensors |= belief("fitted.memories.0", [0] * 3, -10) | belief("live.memories.0", [9] * 3, -10)
    checkpoint.write_bytes(safetensors.torch.save(tensors, {"ouda": json.dumps(description)}))

    (old / "result.json").unlink()
    assert ouda_core.run(old / "config.yaml", out=old, resume=True)["accuracy"] == result["accuracy"]
    assert ouda_core.run(old / "config.yaml", out=tmp_path / "again")["accuracy"] == result["accuracy"]
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(old)])


def test_a_new_config_cannot_name_prior(vectors, tmp_path):
    (tmp_path / "mine.yaml").write_text("method: {memories: [{name: prior, shares: stream}]}")
    with pytest.raises(UserError, match="there is no memory `prior`"):
        Adapter.fit(tmp_path / "mine.yaml", f"source={vectors['source']}")


def as_format_2(file, change=lambda description: None):
    with safetensors.safe_open(file, "pt") as saved:
        description = json.loads(saved.metadata()["ouda"]) | {"format": 2}
    tensors = safetensors.torch.load(file.read_bytes())
    del description["reach"], description["checksum"], description["method"]["when"], tensors["live.waiting"]
    change(description)
    safetensors.torch.save_file(tensors, file, {"ouda": json.dumps(description)})


@pytest.mark.parametrize("compiled", [False, True])
def test_batch_norms_that_a_file_did_not_correct_stay_so(tmp_path, monkeypatch, compiled):
    norm = nn.BatchNorm2d(4) if compiled else FrozenBatchNorm2d(4)
    module = nn.Sequential(nn.Conv2d(3, 4, 3), norm, nn.Flatten(), nn.Linear(4, 3)).eval()
    module, pictures = (
        torch.compile(module, backend="eager") if compiled else module,
        torch.randn(30, 3, 3, 3),
    )
    with monkeypatch.context() as earlier:
        earlier.setattr("ouda_core.engine.engine.find_layers", lambda *_: ())
        adapter = Adapter.wrap(module, shape=(3, 3, 3), method="mixed")
    adapter.step(pictures + 2)
    adapter.save(tmp_path / "old.ouda")
    as_format_2(tmp_path / "old.ouda")
    Adapter.load(tmp_path / "old.ouda", module=module).save(tmp_path / "new.ouda")
    loaded = Adapter.load(tmp_path / "new.ouda", module=module)
    assert "no correction of" in loaded.notices[0]
    assert loaded.step(pictures).equal(adapter.step(pictures))


@pytest.mark.parametrize(("names", "waits"), [(["auto", "track"], True), ([], False)])
def test_a_stored_default_predicts_as_it_did_and_then_waits_without_runs(tmp_path, names, waits):
    torch.manual_seed(0)
    labels, module = torch.arange(600) % 3, nn.Sequential(nn.Linear(3, 3))
    rows = 3 * torch.eye(3)[labels] + torch.randn(600, 3)
    method = {"memories": [{"name": "moments", "mixed": True}, "runs"], "source_free": True}
    adapter = Adapter.wrap(module, source=(rows, labels), method=method)
    adapter.step(rows + 3)
    adapter.save(file := tmp_path / "old.ouda")
    as_format_2(file, lambda description: description.update(method_names=names))
    with safetensors.safe_open(file, "pt") as saved:
        tensors = {key: saved.get_tensor(key) for key in saved.keys() if key.split(".")[0] in KINDS}  # noqa: SIM118
        metadata = saved.metadata()
    tensors = {key: value for key, value in tensors.items() if not key.startswith("live.drift")}
    safetensors.torch.save_file(tensors | gauge_of(rows), file := tmp_path / "gauged.ouda", metadata)
    loaded = Adapter.load(file, module=module)
    assert loaded.predict(rows).equal(adapter.predict(rows))
    assert not loaded.predict(rows).allclose(loaded.predict(rows, adapted=False))
    assert loaded.step(rows).allclose(loaded.predict(rows, adapted=False)) == waits
    if waits:  # Today's default for a table needs a rehearsal, which only the source can make up for.
        assert Adapter.load(file, module=module, method="auto").predict(rows).equal(adapter.predict(rows))
        assert "give `source`" in Adapter.load(file, module=module, method="mixed").notices[0]
        renewed = Adapter.load(file, module=module, method="auto", source=(rows, labels))
        renewed.step(rows + 5)
        assert "columns are corrected" in renewed.notices[-1]


KINDS = ("network", "fitted", "live")


def gauge_of(rows):
    """Of a source whose columns are normal."""
    parts = {
        "centre": rows.mean(0),
        "transform": 1 / rows.std(0),
        "means": torch.tensor([[0, 0, 0, 1.32, 1.32, 1.32]]),
        "variances": torch.ones(1, 6),
        "counts": torch.tensor([len(rows)]),
        "normal": torch.full((6,), 0.25),
    }
    return {f"gauge.{name}": each.double() for name, each in parts.items()}
