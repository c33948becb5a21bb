"""Every built-in passes the conformance suite. An entry without required options needs no edit here."""

import bz2
import hashlib
import inspect
import struct

import numpy as np
import pytest
from PIL import Image

from ouda_core.registry.catalogue import Registry
from ouda_core.testing import check_component

KINDS = ("memory", "aligner", "backbone", "stream", "dataset", "discrepancy", "validator")
REGISTRY = Registry()

# Paths are relative to the `files` fixture.
OPTIONS = {
    ("aligner", "dann"): {"hidden": 16},
    ("aligner", "cdan"): {"hidden": 16, "largest_product": 8, "map_width": 16},
    ("aligner", "sinkhorn"): {"scaling": 0.3},
    ("memory", "teacher"): {"views": 2},
    ("backbone", "timm"): {"model": "test_resnet", "pretrained": False, "size": 32},
    ("backbone", "torchvision"): {"model": "shufflenet_v2_x0_5", "pretrained": False, "size": 32},
    ("backbone", "module"): {"factory": "own_network:build"},
    ("backbone", "onnx"): {"path": "colours.onnx"},
    ("dataset", "folder"): {"path": "amazon"},
    ("dataset", "list"): {"path": "images.txt"},
    ("dataset", "arrays"): {"path": "vectors.npz"},
    ("dataset", "table"): {"path": "table.csv"},
    ("dataset", "labels"): {"path": "table.csv"},
    ("dataset", "libsvm"): {"path": "rows.dat"},
    ("dataset", "office31"): {"part": "amazon", "root": "."},
    ("dataset", "office-home"): {"part": "art", "root": "."},
    ("dataset", "imageclef"): {"part": "p", "root": "."},
    ("dataset", "visda"): {"part": "validation", "root": "."},
    ("dataset", "mnist"): {"part": "test", "root": "."},
    ("dataset", "usps"): {"part": "train", "root": "."},
    ("dataset", "svhn"): {"part": "test", "root": "."},
    ("dataset", "cifar10-c"): {"part": "fog", "root": "."},
    ("dataset", "corrupted"): {"path": "amazon", "corruption": "impulse_noise", "size": 32},
    ("dataset", "demo"): {"part": "handwritten"},
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    import onnx.parser
    from scipy.io import savemat

    root = tmp_path_factory.mktemp("data")
    for domain in ("amazon", "art", "p", "validation"):
        for colour in ("red", "blue"):
            (root / domain / colour).mkdir(parents=True)
            Image.new("RGB", (6, 4), colour).save(root / domain / colour / "1.png")
    (root / "own_network.py").write_text(
        "from torch import nn\nbuild = lambda: nn.Sequential(nn.Linear(7, 6), nn.Tanh(), nn.Linear(6, 2))"
    )
    graph = "(float[N, 3, 8, 8] x) => (float[N, 3, 1, 1] y) { y = GlobalAveragePool(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> colours {graph}')
    onnx.save(model, root / "colours.onnx")
    (root / "images.txt").write_text("amazon/blue/1.png 0\namazon/red/1.png 1\n")
    (root / "table.csv").write_text("width,label\n1.5,pen\n2.5,mug\n")
    (root / "rows.dat").write_text("1 1:1.5\n2 1:2.5\n")
    np.save(root / "fog.npy", np.zeros((10, 32, 32, 3), np.uint8))
    np.save(root / "labels.npy", np.arange(10))
    np.savez(root / "vectors.npz", x=np.eye(2), y=[0, 1])
    (raw := root / "MNIST/raw").mkdir(parents=True)
    for part in ("train", "t10k"):
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I2B", 2049, 2, 7, 0))
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, 2, 28, 28) + bytes(1568))
    (root / "usps.bz2").write_bytes(bz2.compress(b"1" + b" 1:0" * 256))
    savemat(root / "test_32x32.mat", {"X": np.zeros((32, 32, 3, 2), np.uint8), "y": [[10], [4]]})
    return root


def built_ins():
    for kind in KINDS:
        for listed in REGISTRY.listed(kind):
            # The plain tests of the theory already search for broken axioms.
            marks = [pytest.mark.slow] if kind == "discrepancy" else []
            if listed.origin == "ouda" and inspect.isclass(REGISTRY.load(kind, listed.entry.name)):
                yield pytest.param(kind, listed.entry.name, marks=marks)


@pytest.mark.parametrize(("kind", "name"), list(built_ins()))
def test_it_conforms(kind, name, files, monkeypatch):
    from torchvision.datasets import SVHN

    monkeypatch.chdir(files)
    monkeypatch.syspath_prepend(files)
    checksum = hashlib.md5((files / "test_32x32.mat").read_bytes()).hexdigest()
    monkeypatch.setitem(SVHN.split_list, "test", ["", "test_32x32.mat", checksum])
    target = REGISTRY.load(kind, name)
    assert len(check_component(target(**OPTIONS.get((kind, name), {})), any_device=True)) >= 3
