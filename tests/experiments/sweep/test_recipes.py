"""The papers' recipes, for a few steps on small made trees."""

import hashlib
import struct

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from torchvision.datasets import SVHN

import ouda_core

pytestmark = pytest.mark.slow

CHEAP = [
    "backbone.pretrained=false",
    "backbone.size=32",
    "backbone.iterations=2",
    "backbone.batch_size=4",
    "method.source_batch_size=4",
    "method.iterations=1",
    "stream.batch_size=4",
    "snapshots=[]",
    "cache=false",
]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("OUDA_DATA", str(tmp_path))
    yield tmp_path
    # A whole network's checkpoint is large.
    (tmp_path / "out/checkpoint.ouda").unlink(missing_ok=True)


def run(recipe, data, *more):
    result = ouda_core.run(recipe, *CHEAP, *more, out=data / "out")
    assert (result["steps"], "source_only" in result["accuracy"]) == (2, True)
    assert "adapt: all" in (data / "out/config.yaml").read_text()
    return result


@pytest.mark.parametrize(
    ("recipe", "domains", "more"),
    [
        ("office31", ["amazon/images", "webcam/images"], []),
        ("office-home", ["Art", "Clipart"], []),
        ("imageclef", ["i", "p"], []),
        ("visda", ["train", "validation"], ["stream.epochs=1"]),
    ],
)
def test_photos(data, recipe, domains, more):
    random = np.random.default_rng(0)
    for domain in domains:
        for number in range(8):
            file = data / recipe / domain / ("bus", "car")[number % 2] / f"{number}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (40, 48, 3), np.uint8)).save(file)
    assert run(recipe, data, *more)["source_used"] == (recipe != "visda")


def test_svhn_to_mnist(data, monkeypatch):
    random = np.random.default_rng(0)
    svhn, mnist = data / "svhn/train_32x32.mat", data / "mnist/MNIST/raw"
    svhn.parent.mkdir()
    savemat(
        svhn, {"X": random.integers(0, 256, (32, 32, 3, 20), np.uint8), "y": np.arange(20)[:, None] % 10 + 1}
    )
    monkeypatch.setitem(SVHN.split_list, "train", ["", svhn.name, hashlib.md5(svhn.read_bytes()).hexdigest()])
    mnist.mkdir(parents=True)
    for prefix in ("train", "t10k"):
        (mnist / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 8) + bytes(range(8)))
        images = struct.pack(">4I", 2051, 8, 28, 28) + random.bytes(8 * 28 * 28)
        (mnist / f"{prefix}-images-idx3-ubyte").write_bytes(images)
    result = run("svhn-mnist", data, "stream.epochs=1")
    assert (result["evaluated_on"], result["source_used"]) == ("test", False)
