"""The built-in backbones, with random weights and at small sizes. Nothing is downloaded."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import models, transforms

from ouda_core import Adapter, Facts, InputSpec, Preprocessing, UserError
from ouda_core.inputs.prepare import prepare_read
from ouda_plugins.backbones.augmentation import _resample
from ouda_plugins.backbones.auto import choose
from ouda_plugins.backbones.timm import Timm
from ouda_plugins.backbones.torchvision import Torchvision

PHOTOS = InputSpec(kind="images", shape=(3, 100, 100))
VIT = "vit_tiny_patch16_224"


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def features(network, images):
    with torch.no_grad():
        return network.last_stage.eval()(network.body.eval()(images))


@pytest.mark.parametrize(
    ("name", "sized", "is_cut"), [("resnet18", {}, True), (VIT, {"img_size": 32}, False)]
)
def test_timm_from_a_file_equals_the_uncut_model(name, sized, is_cut, tmp_path):
    original, images = timm.create_model(name, num_classes=7, **sized).eval(), torch.randn(2, 3, 32, 32)
    safetensors.torch.save_file(original.state_dict(), tmp_path / "weights.safetensors")
    network = Timm(model=name, weights=tmp_path / "weights.safetensors", size=32).build(
        PHOTOS, 3, load_weights=True
    )
    expected = original.forward_head(original.forward_features(images), pre_logits=True)
    torch.testing.assert_close(features(network, images), expected, rtol=1e-4, atol=1e-4)
    assert bool(list(network.last_stage.parameters())) is is_cut
    assert network.preprocessing.mean == original.pretrained_cfg["mean"]


def test_a_torchvision_resnet_from_a_file_equals_the_uncut_model(tmp_path):
    original, images = models.resnet18(num_classes=7).eval(), torch.randn(2, 3, 32, 32)
    torch.save(original.state_dict(), tmp_path / "weights.pt")
    backbone = Torchvision(model="resnet18", weights=tmp_path / "weights.pt", size=32)
    network = backbone.build(PHOTOS, 3, load_weights=True)
    torch.testing.assert_close(original.fc(features(network, images)), original(images), rtol=1e-4, atol=1e-4)
    assert next(network.last_stage.named_children())[0] == "layer4"


@pytest.mark.parametrize("size", [32, 72])
def test_vgg16_equals_the_uncut_model(size, monkeypatch):
    # The real classifier's 120 million weights would take seconds to draw.
    with torch.device("meta"):
        vgg = models.vgg16()
    for name, weight in vgg.features.to_empty(device="cpu").named_parameters():
        nn.init.kaiming_uniform_(weight) if name.endswith("weight") else nn.init.zeros_(weight)
    vgg.classifier = nn.Sequential(nn.Linear(512 * 49, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, 1000))
    monkeypatch.setattr(models, "get_model", lambda name, weights: vgg)
    network = Torchvision(model="vgg16", pretrained=False, size=size).build(PHOTOS, 3, load_weights=True)
    images = torch.randn(1, 3, size, size)
    expected = vgg.features(images).flatten(1) if size == 32 else vgg.eval()(images)
    assert expected.shape == (1, 512 if size == 32 else 16)
    torch.testing.assert_close(features(network, images), expected)
    assert sum(isinstance(layer, nn.Conv2d) for layer in network.last_stage.modules()) == 3


@pytest.mark.parametrize(
    "backbone",
    [
        {"name": "timm", "model": "test_resnet", "train": "last-stage"},
        {"name": "timm", "model": "test_vit", "train": "all"},
        pytest.param({"name": "torchvision", "model": "resnet18"}, marks=pytest.mark.slow),
        pytest.param({"name": "torchvision", "model": "vgg16"}, marks=pytest.mark.slow),
    ],
    ids=lambda backbone: backbone["model"],
)
def test_a_run_from_random_weights(run, images, backbone):
    small = {"pretrained": False, "size": 32, "iterations": 2, "batch_size": 4, "bottleneck": 8}
    finished = run(images | {"backbone": backbone | small}, "method.source_batch_size=4")
    assert finished.result["drift"]["source"] > 0
    answers = finished.adapter.predict(np.load(images["target"])["x"]).argmax(1)
    assert torch.equal(answers, finished.details["evaluation.last"])


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (Timm(model="resnet_18"), "did you mean `resnet18`"),
        (Timm(model="resnet18.a1_ink"), "did you mean `resnet18.a1_in1k`"),
        (Torchvision(model="vgg-16"), "did you mean `vgg16`"),
        (Torchvision(model="squeezenet1_1"), "no linear classifier"),
    ],
)
def test_a_model_that_cannot_serve(backbone, message):
    with pytest.raises(UserError, match=message):
        backbone.build(PHOTOS, 3, load_weights=False)


def test_weights_of_another_model(tmp_path):
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "other.pt")
    with pytest.raises(UserError, match=r"other\.pt does not fit the network: it lacks `conv1"):
        Timm(model="test_resnet", weights=tmp_path / "other.pt").build(PHOTOS, 3, load_weights=True)


@pytest.mark.parametrize("model", ["test_resnet", "resnet18.tv_in1k"])
def test_pictures_are_prepared_as_timm_does(model):
    coarse = np.random.default_rng(0).integers(0, 256, (9, 9, 3), dtype=np.uint8)
    picture = Image.fromarray(coarse).resize((331, 300))
    config = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(model).to_dict())
    preprocessing = Timm(model=model).build(PHOTOS, 3, load_weights=False).preprocessing
    assert preprocessing.interpolation == config["interpolation"]
    found = prepare_read(np.array(picture).transpose(2, 0, 1)[None], preprocessing)[0]
    torch.testing.assert_close(found, timm.data.create_transform(**config)(picture), rtol=0, atol=0.04)


@pytest.mark.parametrize(("height", "width"), [(90, 131), (301, 200), (50, 50)])
def test_preprocessing_is_torchvisions(height, width, tmp_path):
    coarse = np.random.default_rng(0).integers(0, 256, (9, 9, 3), dtype=np.uint8)
    picture = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    steps = [transforms.Resize(80), transforms.CenterCrop(70), transforms.ToTensor()]
    expected = transforms.Compose([*steps, transforms.Normalize(mean, deviation)])(picture)
    preprocessing = Preprocessing(size=(70, 70), resize=80, mean=mean, deviation=deviation)
    picture.save(tmp_path / "picture.png")
    pixels = np.array(picture).transpose(2, 0, 1)[None]
    for inputs in ([tmp_path / "picture.png"], pixels, pixels / 255):
        found = prepare_read(inputs, preprocessing)[0]
        torch.testing.assert_close(found, expected, rtol=0, atol=1.5 / 255 / 0.224)


@pytest.mark.parametrize(
    ("kind", "shape", "expected"),
    [("vectors", (256,), "features"), ("images", (3, 64, 64), "cnn"), ("images", (1, 20, 65), "timm")],
)
def test_the_default_follows_the_data(kind, shape, expected):
    assert choose(Facts(inputs=InputSpec(kind=kind, shape=shape))) == expected


@pytest.mark.parametrize("embedding", ["relu", "softmax", "linear"])
def test_each_embedding_trains(vectors, embedding):
    adapter = Adapter.fit(vectors, f"backbone.embedding={embedding}", "backbone.iterations=100")
    inputs, labels = np.load(vectors["source"]).values()
    assert (adapter.predict(inputs).argmax(1).numpy() == labels).mean() > 0.85
    found = adapter._session.engine.embed(adapter._session.engine.trunk(torch.tensor(inputs))).features
    assert torch.allclose(found.mean(1), torch.ones(36)) is (embedding == "softmax")


def test_training_that_diverges_says_so(vectors):
    with pytest.raises(UserError, match=r"diverged: lower `backbone\.learning_rate`"):
        Adapter.fit(vectors, "backbone.learning_rate=1e12")


def test_a_table_in_mixed_units_and_another_order(run, vectors, tmp_path):
    scales, offsets = np.array([1e-4, 1, 1e5, 3, 1e2, 1e-2]), np.array([0, -50, 1e6, 7, 0, 0.1])
    tables = {}
    for side, order in [("source", [0, 1, 2, 3, 4, 5, 6, 7]), ("target", [7, 3, 6, 0, 5, 1, 2, 4])]:
        inputs, labels = np.load(vectors[side]).values()
        cells = np.column_stack([inputs * scales + offsets, np.full(len(inputs), 4), labels])
        header = np.array([*"abcdef", "constant", "label"])[order]
        tables[side] = str(tmp_path / f"{side}.csv")
        np.savetxt(tables[side], cells[:, order], "%.10g", ",", header=",".join(header), comments="")
        np.savez(tmp_path / side, x=np.column_stack([inputs, np.zeros(len(inputs))]), y=labels)
    mixed = run(vectors | tables, "stream={batch_size: 8}")
    clean = run(vectors | {side: str(tmp_path / f"{side}.npz") for side in tables}, "stream.name=ordered")
    assert mixed.result["stream"] == "ordered"
    for found, expected in zip(mixed.predictions, clean.predictions, strict=True):
        assert found["prediction"] == expected["prediction"]
        assert float(found["confidence"]) == pytest.approx(float(expected["confidence"]), abs=1e-3)


@pytest.mark.parametrize(
    ("width", "lowest", "option", "scaled"),
    [(256, 0, "null", False), (256, -1, "null", True), (255, 0, "null", True), (256, 0, "true", True)],
)
def test_only_a_networks_features_are_left_unscaled(vectors, tmp_path, width, lowest, option, scaled):
    inputs = np.random.default_rng(0).uniform(lowest, 5, (6, width)).astype(np.float32)
    np.savez(tmp_path / "wide.npz", x=inputs, y=[0, 1] * 3)
    adapter = Adapter.fit(vectors, f"source={tmp_path / 'wide.npz'}", f"backbone.standardise={option}")
    expected = (inputs - inputs.mean(0)) / inputs.std(0) if scaled else inputs
    np.testing.assert_allclose(adapter._session.engine.trunk(torch.tensor(inputs)), expected, atol=1e-4)


@pytest.mark.parametrize("colour_side", ["source", "target"])
def test_source_and_target_may_differ_in_size_and_colour(run, images, tmp_path, colour_side):
    """The same pictures, once grey and small, and once in three channels and twice the size."""
    smooth = torch.tensor(np.load(images["source"])["x"][:, None, 3:5, 3:5]).float()
    files = {}
    for side in ("source", "target"):
        size, channels = (16, 3) if side == colour_side else (8, 1)
        pixels = nn.functional.interpolate(smooth, size, mode="bilinear").expand(-1, channels, -1, -1)
        files[side] = str(tmp_path / f"{side}.npz")
        np.savez(files[side], x=pixels.permute(0, 2, 3, 1).round().byte().numpy(), y=np.arange(36) % 3)
    adapter = run(images | files).adapter
    on_source, on_target = (adapter.predict(np.load(file)["x"]) for file in files.values())
    assert (on_source - on_target).abs().mean() < 0.2 * on_source.std(0).mean()


def test_a_view_repeats_the_edge_as_border_padding_does():
    images, transforms = torch.rand(3, 2, 5, 8), torch.randn(3, 2, 3)
    grid = nn.functional.affine_grid(transforms, images.shape, align_corners=False)
    expected = nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    torch.testing.assert_close(_resample(images, transforms, repeat_edge=True), expected)
