import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Adapter, Answer, Embedded, Model


class World:
    """Ten classes of rectified features, as a network's trunk would give them."""

    classes, width = 10, 128

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.means = 0.55 * self.random.normal(size=(self.classes, self.width))
        self.offset = self.random.normal(size=self.width)

    def draw(self, labels, shift=0.0):
        noise = self.random.normal(size=(len(labels), self.width))
        features = np.maximum(self.means[labels] + noise + shift * self.offset, 0)
        # Dead units, so that it is as wide as a network and not taken for a table.
        return np.pad(features, [(0, 0), (0, self.width)]).astype(np.float32)

    def blurred(self, vectors, deviation):
        vectors[:, : self.width] += deviation * self.random.normal(size=(len(vectors), self.width))
        return vectors

    def shuffled(self, count):
        return self.random.integers(self.classes, size=count)

    @staticmethod
    def stream(adapter, vectors, labels, batch_size=36):
        """Which samples the source model and the adapter got right, and the adapter's notices."""
        source = adapter.predict(vectors, adapted=False).argmax(1).numpy()
        answers, notices = [], []
        for start in range(0, len(vectors), batch_size):
            answers.append(adapter.step(vectors[start : start + batch_size]).argmax(1))
            notices += adapter.notices
        return source == labels, torch.cat(answers).numpy() == labels, notices


@pytest.fixture
def world():
    return World()


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    """Fits a method on the world's source."""
    file, world = tmp_path_factory.mktemp("world") / "source.npz", World()
    labels = np.arange(400) % world.classes
    np.savez(file, x=world.draw(labels), y=labels)
    config = {"source": str(file), "backbone": {"iterations": 100, "bottleneck": 32}, "device": "cpu"}
    return lambda *overrides: Adapter.fit(config, *overrides)


@pytest.fixture
def plain_model():
    """A model of two classes whose features and logits are its input."""
    head = nn.Linear(2, 2, bias=False)
    head.weight.data = torch.eye(2)
    return Model(nn.Identity(), head, classes=2, width=2, device=torch.device("cpu"))


@pytest.fixture
def batch():
    def make(logits, *views):
        logits = torch.as_tensor(logits, dtype=torch.float32)
        return Embedded(trunk=logits, features=logits, logits=logits, views=tuple(map(make, views)))

    return make


@pytest.fixture
def answer():
    return lambda logits, moment="before": Answer(
        logits=logits, received=logits, moment=moment, source_logits=lambda: logits
    )
