"""A user's own network: wrapped in Python, or named in a config."""

import sys
from collections import OrderedDict
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from ouda_core import Adapter, Preprocessing, UserError

MCC = {"aligners": ["mcc"], "source_free": True, "iterations": 2}


def resnet():
    from torchvision.models.resnet import BasicBlock, ResNet

    return ResNet(BasicBlock, [1, 1, 1, 1], num_classes=3)


def vit():
    from timm.models import VisionTransformer

    return VisionTransformer(img_size=32, patch_size=16, embed_dim=16, depth=1, num_heads=2, num_classes=3)


def mlp(logits=3, *after):
    return nn.Sequential(
        nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, logits), *after
    )


class LeNet(nn.Module):
    """Written as tutorials write it: in place, with `view`, and ending in log-probabilities."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.fc = nn.Conv2d(3, 2, 29), nn.BatchNorm2d(2), nn.Linear(32, 3)

    def forward(self, images):
        images -= 0.5
        return self.fc(self.norm(self.conv(images)).view(len(images), -1)).log_softmax(1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("build", "head", "shape"),
    [(resnet, "fc", (3, 32, 32)), (vit, "head", (3, 32, 32)), (mlp, "4", (6,)), (LeNet, None, (3, 32, 32))],
)
def test_a_module_is_wrapped_adapted_saved_and_exported(build, head, shape, same, tmp_path):
    module, inputs = build(), 2 * torch.randn(8, *shape)
    weights, random = deepcopy(module.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        adapter = Adapter.wrap(module, head=head, shape=shape, method=MCC)
        fitted = adapter.predict(inputs)
        adapter.step(inputs)
    assert same(module.state_dict(), weights)
    assert all(layer.training for layer in module.modules())
    assert all(weight.requires_grad and weight.grad is None for weight in module.parameters())
    assert torch.equal(torch.get_rng_state(), random)
    assert torch.allclose(fitted, module.eval()(inputs.clone()).softmax(1), atol=1e-5)

    adapter.save(tmp_path / "a.ouda")
    loaded = Adapter.load(tmp_path / "a.ouda", module=build())
    assert torch.equal(loaded.step(inputs), adapter.step(inputs))
    module.load_state_dict(loaded.export(), strict=True)
    assert not same(module.state_dict(), weights)
    assert torch.allclose(loaded.predict(inputs), module(inputs.clone()).softmax(1), atol=1e-5)


@pytest.mark.parametrize("with_source", [False, True])
@pytest.mark.parametrize("build", [mlp, lambda: nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))])
def test_the_default_method_keeps_the_users_head_as_the_baseline(build, with_source, target):
    module, inputs = build().eval(), torch.tensor(target)
    adapter = Adapter.wrap(module, source=[(inputs, torch.arange(41) % 3)] if with_source else None)
    assert torch.allclose(adapter.predict(inputs), module(inputs).softmax(1), atol=1e-6)
    adapter.step(inputs)
    assert torch.allclose(adapter.predict(inputs, adapted=False), module(inputs).softmax(1), atol=1e-6)


@pytest.mark.parametrize("after", [(), (nn.Flatten(0),), (nn.Sigmoid(),)])
def test_a_single_logit_is_the_second_class(after, target):
    module, inputs = mlp(1, *after).eval(), torch.tensor(target)
    labels = (inputs[:, :1] > 2).float()
    adapter = Adapter.wrap(module, classes=["no", "yes"], source=[(inputs, labels)], method="mcc")
    assert torch.allclose(adapter.predict(inputs)[:, 1], module[:5](inputs).sigmoid()[:, 0], atol=1e-6)
    adapter.step(inputs)
    module.load_state_dict(adapter.export())
    assert torch.allclose(adapter.predict(inputs)[:, 1], module[:5](inputs).sigmoid()[:, 0], atol=1e-6)


class Unused(nn.Sequential):
    def forward(self, vectors):
        return self[0](vectors)


@pytest.mark.parametrize(
    ("module", "arguments", "message"),
    [
        (mlp(), {"head": "fc"}, "has no `fc`.*4"),
        (nn.Sequential(nn.Linear(6, 3), nn.Linear(3, 3)), {"head": "0"}, "is not what `0` gives"),
        (Unused(nn.Linear(6, 3), nn.Linear(3, 3)), {"head": "1"}, "does not just call `1`"),
        (LeNet(), {}, r"shape: .*\(3, 224, 224\)"),
        (mlp().state_dict(), {}, "must be a plain"),
        (mlp(), {"classes": ["a", "b"]}, "give 3 names"),
        (mlp(), {"method": "sdaup"}, "`gmm` must see the labelled source"),
        (mlp(), {"method": "mcc"}, "draws source batches"),
        (mlp(), {"source": []}, "no batch"),
        (mlp(), {"source": [torch.zeros(4, 6)]}, "pair of inputs and labels"),
        (mlp(), {"source": [(torch.zeros(2, 6), torch.tensor([1, 3]))]}, "from 0 to 2"),
    ],
)
def test_what_cannot_be_wrapped_is_refused(module, arguments, message):
    with pytest.raises(UserError, match=message):
        Adapter.wrap(module, **{"method": MCC} | arguments)


def test_a_loader_is_read_once_and_its_shuffle_repeats(target, tmp_path):
    loader = DataLoader(TensorDataset(torch.tensor(target), torch.arange(41) % 3), 10, shuffle=True)
    module, random = mlp(), torch.get_rng_state()
    adapter = Adapter.wrap(module, source=(batch for _ in [0] for batch in loader), method="mcc-sfd")
    assert torch.equal(torch.get_rng_state(), random)
    assert adapter.state_dict()["memories.0.teacher_features"].shape == (41, 8)
    adapter.save(tmp_path / "a.ouda")
    loaded = Adapter.load(tmp_path / "a.ouda", module=mlp(), source=loader)
    assert torch.equal(loaded.step(target), adapter.step(target))


def test_floats_go_in_as_they_are_and_pictures_are_preprocessed(own_code, frames):
    from PIL import Image

    module = own_code["for_images"]().eval()
    pixels = np.stack([np.array(Image.open(file)) for file in frames])
    normalised = (torch.tensor(pixels).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    preprocessing = Preprocessing(size=(12, 12), mean=(0.5,), deviation=(0.25,))
    adapter, bare = (
        Adapter.wrap(module, preprocessing=preprocessing, method=MCC),
        Adapter.wrap(module, method=MCC),
    )
    for answer in (*map(adapter.predict, (frames, pixels, normalised)), bare.predict(normalised)):
        assert torch.allclose(answer, module(normalised).softmax(1), atol=1e-6)
    for raw in (frames, pixels):
        with pytest.raises(UserError, match="without `preprocessing`"):
            bare.step(raw)
    for wrong in (normalised[:, :2], normalised[0], normalised[:, :, :2, :2]):
        with pytest.raises(UserError, match="shape"):
            bare.step(wrong)
    with pytest.raises(UserError, match="NaN"):
        bare.step(normalised * torch.nan)


def test_a_wrapped_model_loads_only_with_its_module_or_an_allowed_factory(own_code, cli, made, rows):
    module = own_code["Net"]()
    Adapter.wrap(module, method=MCC).save("bare.ouda")
    with pytest.raises(UserError, match="module="):
        Adapter.load("bare.ouda", allow_code=True)
    with pytest.raises(UserError, match="does not fit"):
        Adapter.load("bare.ouda", module=nn.Sequential(OrderedDict(fc=nn.Linear(6, 3))))

    Adapter.wrap(module, method=MCC, factory="mine:Net").save("named.ouda")
    command = ("adapt", "named.ouda", made / "target.npz", "--out", "a.csv")
    assert "mine:Net" in cli(*command, status=2).err
    assert not Path("imported").exists()
    cli(*command, "--allow-code")
    assert len(rows("a.csv")) == 41


BACKBONE = ("backbone=module", "backbone.factory=mine:Net", "backbone.weights=w.pt")


def test_fit_needs_no_source_and_the_file_needs_no_weights(own_code, cli, made, target, rows):
    module = own_code["Net"]().eval()
    torch.save(module.state_dict(), "w.pt")
    cli("fit", *BACKBONE, "backbone.classes=[eel, cat, dog]", "--out", "a.ouda")
    for file in ("w.pt", "imported"):
        Path(file).unlink()
    del sys.modules["mine"]

    for command in (["predict", "a.ouda", made / "target.npz"], ["export", "a.ouda"], ["reset", "a.ouda"]):
        assert "--allow-code" in cli(*command, "--out", "x", status=2).err
    Adapter.load("a.ouda", module=own_code["Net"]())
    assert not Path("imported").exists()

    cli("predict", "a.ouda", made / "target.npz", "--out", "a.csv", "--probabilities", "--allow-code")
    written = [[float(row[f"p({name})"]) for name in ("eel", "cat", "dog")] for row in rows("a.csv")]
    assert torch.allclose(torch.tensor(written), module(torch.tensor(target)).softmax(1), atol=1e-6)
    for name, load in (("w.pt", torch.load), ("w.safetensors", safetensors.torch.load_file)):
        cli("export", "a.ouda", "--out", name, "--allow-code")
        own_code["Net"]().load_state_dict(load(name), strict=True)


def test_the_heads_order_of_classes_is_given_or_stated(own_code, cli, made):
    torch.save(own_code["Net"]().state_dict(), "w.pt")
    fit = (
        "fit",
        *BACKBONE,
        f"source={made / 'source.npz'}",
        "method=sdaup",
        "--overwrite",
        "--out",
        "a.ouda",
    )
    assert "Took the head's classes to be `cat`, `dog`, `eel`" in cli(*fit).out
    assert "Took" not in cli(*fit, "backbone.classes=[eel, cat, dog]").out
    assert Adapter.load("a.ouda", allow_code=True).classes == ("eel", "cat", "dog")
    assert "`dog`" in cli(*fit, "backbone.classes=[eel, cat, fox]", status=2).err
    assert "2 names for 3" in cli(*fit, "backbone.classes=[eel, cat]", status=2).err

    # The source lacks the head's class 0, and its labels still mean the head's 1 and 2.
    np.savez("few.npz", x=np.eye(4, 6), y=[1, 2, 2, 2])
    cli(*fit, "source=few.npz")
    assert Adapter.load("a.ouda", allow_code=True).state_dict()["memories.0.shares"].tolist() == [
        0,
        0.25,
        0.75,
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda state: {"epoch": 3, "model_state_dict": state},
        lambda state: {"state_dict": {f"module._orig_mod.{key}": value for key, value in state.items()}},
    ],
)
def test_weights_as_training_scripts_save_them(own_code, same, saved):
    state = own_code["Net"]().state_dict()
    torch.save(saved(state), "w.pt")
    assert same(Adapter.fit(None, *BACKBONE, "method=source-only").export(), state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("backbone.weights=whole.pt", r"save `model\.state_dict\(\)`"),
        ("backbone.weights=other.pt", "lacks `hidden.0.weight`"),
        ("backbone.weights=mine.py", "cannot be read as a state dict"),
        ("backbone.factory=mine:Nett", "factory `mine:Nett` failed"),
        ("backbone.factory=mine:for_images", "backbone.preprocessing: say how"),
        ("backbone.train=all", "source: this key is required"),
    ],
)
def test_a_wrong_module_backbone_gets_a_message(own_code, change, message):
    torch.save(mlp(), "whole.pt")
    torch.save(mlp().state_dict(), "other.pt")
    with pytest.raises(UserError, match=message):
        Adapter.fit(None, *BACKBONE, "method=source-only", change)
