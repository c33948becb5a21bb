"""Small data, runs and saved models, which the tests of several packages share."""

import csv
import io
import itertools
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

# Parallel workers take a core each. This must be set before torch is imported.
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import ouda_core
from ouda_core import Adapter
from ouda_core.cli import main
from ouda_core.registry.catalogue import Registry

CLASSES = ("cat", "dog", "eel")
COLOURS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200]])
QUICK = {"iterations": 20, "bottleneck": 8, "batch_size": 8}
TINY_CNN = {"name": "cnn", "size": 8, "widths": [4, 4, 4], **QUICK}

OWN_CODE = """
from pathlib import Path

from torch import nn

Path(__file__).with_name("imported").touch()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU())
        self.fc = nn.Linear(8, 3)

    def forward(self, vectors):
        return self.fc(self.hidden(vectors))


def for_images():
    body = (nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(*body, nn.Linear(4, 3))
"""


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUDA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that `OUDA_DATA` names."""
    if not os.environ.get("OUDA_DATA"):
        pytest.skip("OUDA_DATA is not set")
    return Path(os.environ["OUDA_DATA"]).resolve()


def pytest_generate_tests(metafunc):
    """An argument such as `each_aligner` takes every registered name of that kind."""
    for argument in metafunc.fixturenames:
        if argument.startswith("each_"):
            metafunc.parametrize(argument, Registry().names(argument.removeprefix("each_")))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three classes as vectors and as 8 × 8 images. The targets are shifted, so that errors occur."""
    folder = tmp_path_factory.mktemp("data")
    random = np.random.default_rng(0)
    patterns = random.uniform(60, 190, (3, 8, 8))
    for name, count, shift in [("source", 36, 0), ("target", 24, 1), ("test", 15, 1)]:
        labels = np.arange(count) % 3
        vectors = 2.5 * np.eye(6)[labels] + random.normal(size=(count, 6)) + shift * 2 * np.eye(6)[0]
        np.savez(folder / f"{name}.npz", x=vectors.astype(np.float32), y=labels)
        images = patterns[labels] + random.normal(40 * shift, 30, (count, 8, 8))
        np.savez(folder / f"{name}-images.npz", x=images.clip(0, 255).astype(np.uint8), y=labels)
    return folder


@pytest.fixture
def vectors(data):
    """A config that runs in a few hundredths of a second."""
    return {
        "source": str(data / "source.npz"),
        "target": str(data / "target.npz"),
        "backbone": {"name": "features", "iterations": 20, "bottleneck": 8},
        "stream": {"name": "shuffled", "batch_size": 8},
        "method": {"name": "mcc-sfd", "iterations": 2},
        "device": "cpu",
    }


@pytest.fixture
def images(data, vectors):
    return vectors | {
        "source": str(data / "source-images.npz"),
        "target": str(data / "target-images.npz"),
        "backbone": {
            "name": "cnn",
            "size": 8,
            "widths": [4, 4, 8],
            "iterations": 10,
            "batch_size": 12,
            "bottleneck": 8,
        },
    }


@dataclass
class Finished:
    folder: Path
    result: dict

    @property
    def steps(self):
        return [json.loads(line) for line in (self.folder / "steps.jsonl").read_text().splitlines()]

    @property
    def predictions(self):
        with (self.folder / "predictions.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    @property
    def details(self):
        return safetensors.torch.load_file(self.folder / "details.safetensors")

    @property
    def adapter(self):
        return Adapter.load(self.folder / "checkpoint.ouda", device="cpu")

    def assert_same_as(self, other):
        """The same answers, and the same final state to the last bit."""
        assert self.predictions == other.predictions
        torch.testing.assert_close(self.adapter.state_dict(), other.adapter.state_dict(), rtol=0, atol=0)


@pytest.fixture
def run(tmp_path):
    numbers = itertools.count()

    def execute(config, *overrides):
        folder = tmp_path / f"run-{next(numbers)}"
        return Finished(folder, ouda_core.run(config, *overrides, out=folder))

    return execute


@pytest.fixture
def ouda(capsys):
    """Run the command in this process, and return its exit status, output and error output."""

    def call(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        return ended.value.code, *capsys.readouterr()

    return call


def blobs(count, shift, seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % 3
    return (3 * np.eye(3, 6)[labels] + random.normal(size=(count, 6)) + shift).astype(np.float32), labels


def pictures(count, tint, seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % 3
    pixels = COLOURS[labels][:, None, None] * tint + random.normal(0, 20, (count, 12, 12, 3))
    return pixels.clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Never written to by a test."""
    root = tmp_path_factory.mktemp("data")
    for name, (x, y) in {"source": blobs(48, 0, 0), "target": blobs(41, [2, 0, -1, 1, 1, 1], 1)}.items():
        np.savez(root / f"{name}.npz", x=x, y=y, classes=CLASSES)
    for name, (x, y) in {
        "day": pictures(24, 1, 0),
        "night": pictures(21, np.array([0.3, 0.5, 1]), 1),
    }.items():
        for number, (pixels, label) in enumerate(zip(x, y, strict=True)):
            (root / name / CLASSES[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / name / CLASSES[label] / f"{number}.png")
    (root / "frames").mkdir()
    for file in (root / "night").glob("*/*.png"):
        (root / "frames" / f"frame_{file.name}").write_bytes(file.read_bytes())
    return root


@pytest.fixture(scope="session")
def target(made):
    return np.load(made / "target.npz")["x"]


@pytest.fixture(scope="session")
def frames(made):
    return [made / "frames" / f"frame_{number}.png" for number in range(21)]


@pytest.fixture(scope="session")
def fit(made):
    def fit(method="sdaup", *, images=False, source=None, **changes):
        return Adapter.fit(
            {
                "source": str(source or made / ("day" if images else "source.npz")),
                "backbone": TINY_CNN if images else {"name": "features", **QUICK},
                "method": {"name": method, "iterations": 2, **changes} if isinstance(method, str) else method,
            }
        )

    return fit


@pytest.fixture(scope="session")
def model(fit, tmp_path_factory):
    """A source-free model of vectors."""
    fit(optimizer={"learning_rate": 0.05}).save(file := tmp_path_factory.mktemp("model") / "model.ouda")
    return file


@pytest.fixture(scope="session")
def image_model(fit, tmp_path_factory):
    fit(images=True).save(file := tmp_path_factory.mktemp("model") / "model.ouda")
    return file


@dataclass
class Ended:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command in `tmp_path`, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def cli(*words, status=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        ended = Ended(stop.value.code, *capsys.readouterr())
        assert ended.status == status, ended.err
        return ended

    return cli


@pytest.fixture(scope="session")
def rows():
    def rows(file):
        with Path(file).open(newline="", encoding="utf-8") as lines:
            return list(csv.DictReader(lines))

    return rows


@pytest.fixture(scope="session")
def same():
    def same(first, second):
        return first.keys() == second.keys() and all(
            np.array_equal(first[key], second[key], equal_nan=True) for key in first
        )

    return same


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """`mine.py` in the working folder, which leaves a file `imported` when it is."""
    (tmp_path / "mine.py").write_text(OWN_CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    classes = {"__name__": "mine", "__file__": str(tmp_path / "mine.py")}
    exec(OWN_CODE, classes)
    (tmp_path / "imported").unlink()
    yield classes
    sys.modules.pop("mine", None)


RECORDER = """
import json

from ouda_core import hookimpl


@hookimpl
def ouda_step_finished(folder, record):
    with open(folder / "seen.jsonl", "a") as file:
        print(json.dumps(record), file=file)


@hookimpl
def ouda_run_finished(folder, result):
    (folder / "seen.json").write_text(json.dumps(result))
"""


@pytest.fixture
def recorder(tmp_path):
    """A plugin file whose observers write all that they are told into their folder."""
    (tmp_path / "recorder.py").write_text(RECORDER)
    return tmp_path / "recorder.py"
