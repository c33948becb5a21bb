import csv
import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import ouda_core
from ouda_core.cli import main
from ouda_core.registry.catalogue import Registry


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
        "backbone": {"iterations": 20, "bottleneck": 8},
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
        return ouda_core.Adapter.load(self.folder / "checkpoint.ouda", device="cpu")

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
