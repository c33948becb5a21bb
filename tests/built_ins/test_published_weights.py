"""timm's and torchvision's own files, preprocessing and downloads. Only a server of the test's is asked."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import models

from ouda_core import Adapter, InputSpec, Preprocessing, UserError
from ouda_core.inputs.prepare import prepare_read
from ouda_plugins.backbones import torchvision as torchvision_backbone
from ouda_plugins.backbones.timm import Timm
from ouda_plugins.backbones.torchvision import Torchvision

PHOTOS = InputSpec(kind="images", shape=(3, 100, 100))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def assert_holds(network, state):
    held = [*network.body.state_dict().values(), *network.last_stage.state_dict().values()]
    torch.testing.assert_close(held, list(state.values())[: len(held)], rtol=0, atol=0)


@pytest.mark.parametrize("name", ["levit_128s", "repvit_m0_9", "efficientvit_m0"])
def test_timm_files_with_a_norm_in_the_classifier(name, tmp_path):
    original = timm.create_model(name)
    # The published LeViTs also hold buffers that timm now computes.
    state = original.state_dict() | {key: value.clone() for key, value in original.named_buffers()}
    safetensors.torch.save_file(state, file := tmp_path / "model.safetensors")
    assert_holds(Timm(model=name, weights=file).build(PHOTOS, 3, load_weights=True), original.state_dict())


def test_weights_key_picks_timms_average(tmp_path):
    model, average = (timm.create_model("test_resnet").state_dict() for _ in range(2))
    torch.save({"state_dict": model, "state_dict_ema": average}, file := tmp_path / "last.pth.tar")
    backbone = Timm(model="test_resnet", weights=file, weights_key="state_dict_ema", size=32)
    assert_holds(backbone.build(PHOTOS, 3, load_weights=True), average)


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("mnasnet0_5", models.mnasnet0_5),
        ("densenet121", lambda: models.DenseNet(growth_rate=2, block_config=(1, 1), num_init_features=2)),
    ],
)
def test_torchvision_files_that_need_a_version_or_new_names(name, build, tmp_path, monkeypatch):
    state = build().state_dict()
    published = {re.sub(r"(denselayer\d\.[a-z]+)(\d)", r"\1.\2", key): state[key] for key in state}
    torch.save(published, file := tmp_path / "weights.pth")
    monkeypatch.setattr(models, "get_model", lambda name, weights: build())
    assert_holds(Torchvision(model=name, weights=file, size=32).build(PHOTOS, 3, load_weights=True), state)


@pytest.fixture
def tiny_models(monkeypatch):
    def get_model(name, weights, image_size=224):
        model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))
        if name.startswith("vit_"):
            model.image_size = image_size
        return model

    monkeypatch.setattr(models, "get_model", get_model)


@pytest.mark.usefixtures("tiny_models")
@pytest.mark.parametrize(
    ("options", "published"),
    [
        ({"model": "resnet50"}, models.ResNet50_Weights.IMAGENET1K_V2),
        ({"model": "resnet50", "weights": "resnet50-0676ba61.pth"}, models.ResNet50_Weights.IMAGENET1K_V1),
        ({"model": "efficientnet_b3", "weights": "mine.pth"}, models.EfficientNet_B3_Weights.DEFAULT),
        ({"model": "efficientnet_v2_l"}, models.EfficientNet_V2_L_Weights.DEFAULT),
        ({"model": "vit_h_14"}, models.ViT_H_14_Weights.DEFAULT),
    ],
)
def test_pictures_are_prepared_by_the_weights_own_transforms(options, published, tmp_path):
    coarse = np.random.default_rng(0).integers(64, 192, (40, 40, 3), dtype=np.uint8)
    picture = Image.fromarray(coarse).resize((130, 90))
    picture.save(file := tmp_path / "picture.png")
    preprocessing = Torchvision(**options).build(PHOTOS, 3, load_weights=False).preprocessing
    found = prepare_read([file], preprocessing)[0]
    torch.testing.assert_close(found, published.transforms()(picture), rtol=0, atol=1.5 / 255 / 0.224)


@pytest.mark.usefixtures("tiny_models")
@pytest.mark.parametrize(("size", "resize"), [(112, 116), (64, None)])
def test_another_size_keeps_the_share_that_is_cropped(size, resize):
    assert Torchvision(size=size).build(PHOTOS, 3, load_weights=False).preprocessing.resize == resize


@pytest.mark.usefixtures("tiny_models")
def test_a_saved_model_keeps_the_preprocessing_that_it_stored(images, tmp_path, monkeypatch):
    stored = Preprocessing(size=(70, 70), resize=80, mean=(0.485,), deviation=(0.229,))
    backbone = {"name": "torchvision", "model": "efficientnet_v2_l", "iterations": 5, "bottleneck": 4}
    with monkeypatch.context() as earlier:
        earlier.setattr(torchvision_backbone, "Preprocessing", lambda **_: stored)
        adapter = Adapter.fit({"source": images["source"], "backbone": backbone, "method": "source-only"})
    adapter.save(tmp_path / "model")
    pictures = np.load(images["target"])["x"]
    assert torch.equal(Adapter.load(tmp_path / "model").predict(pictures), adapter.predict(pictures))


@pytest.fixture(params=["Content-Length", "Transfer-Encoding"])
def dropping_url(request, tmp_path, monkeypatch):
    """A server that hangs up in the middle of a file."""

    class Drops(BaseHTTPRequestHandler):
        def do_GET(self):
            is_chunked = request.param == "Transfer-Encoding"
            self.send_response(200)
            self.send_header(request.param, "chunked" if is_chunked else "4096")
            self.end_headers()
            self.wfile.write(b"1000\r\nPK" if is_chunked else b"PK")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Drops) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/weights-0123abcd.pth"
        server.shutdown()


def test_a_torchvision_download_that_drops(dropping_url, monkeypatch):
    monkeypatch.setattr(models.ShuffleNet_V2_X0_5_Weights.DEFAULT.value, "url", dropping_url)
    with pytest.raises(UserError, match=r"(?s)cannot get `shufflenet_v2_x0_5`.*backbone\.weights"):
        Torchvision(model="shufflenet_v2_x0_5").build(PHOTOS, 3, load_weights=True)


def test_a_timm_download_that_drops(dropping_url, monkeypatch):
    create, source = timm.create_model, {"url": dropping_url, "hf_hub_id": None}
    monkeypatch.setattr(
        timm, "create_model", lambda name, **rest: create(name, pretrained_cfg_overlay=source, **rest)
    )
    with pytest.raises(UserError, match=r"(?s)cannot get `test_resnet`.*backbone\.weights"):
        Timm(model="test_resnet").build(PHOTOS, 3, load_weights=True)


def test_a_hub_download_that_drops(monkeypatch):
    class RemoteProtocolError(Exception):
        """As the hub's HTTP client has it: no `OSError`."""

    def drop(*arguments, **keywords):
        raise RemoteProtocolError("peer closed connection")

    monkeypatch.setattr("timm.models._hub.hf_hub_download", drop)
    with pytest.raises(UserError, match=r"cannot get `test_resnet`: peer closed connection"):
        Timm(model="test_resnet").build(PHOTOS, 3, load_weights=True)


def test_a_levit_can_descend_twice_in_evaluation_mode():
    """As on a stream. timm before 1.0.32 kept the attention's biases there, and their graph with them."""
    body = Timm(model="levit_128s", pretrained=False, size=32).build(PHOTOS, 3, load_weights=True).body
    biases = next(weight for name, weight in body.named_parameters() if name.endswith("attention_biases"))
    for _ in range(2):
        biases.grad = None
        body(torch.randn(1, 3, 32, 32)).sum().backward()
        assert biases.grad is not None
