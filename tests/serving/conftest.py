import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Adapter

CLASSES = ("cat", "dog", "eel")


@pytest.fixture(scope="session")
def draw():
    """Rows of six columns. The first three tell the class."""

    def draw(count, seed, shares=(1, 1, 1), shift=0.0):
        random = np.random.default_rng(seed)
        labels = random.choice(3, count, p=np.divide(shares, sum(shares)))
        return (3 * np.eye(3, 6)[labels] + random.normal(size=(count, 6)) + shift).astype(np.float32), labels

    return draw


@pytest.fixture(scope="session")
def network():
    module = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3)).eval()
    module[0].running_mean, module[0].running_var = (
        torch.tensor([1.0] * 3 + [0] * 3),
        torch.tensor([3.0] * 3 + [1] * 3),
    )
    module[1].weight.data, module[1].bias.data = 5 * torch.eye(3, 6), torch.zeros(3)
    return module


@pytest.fixture(scope="session")
def wrap(network, draw):
    return lambda method="auto": Adapter.wrap(network, source=draw(600, 0), classes=CLASSES, method=method)


@pytest.fixture(scope="session")
def feed():
    """Step through rows, and return the classes that were served. Labels come a batch late."""

    def feed(adapter, rows, labels=None, size=20, every=1, first_id=0):
        answers = []
        for start in range(0, len(rows), size):
            ids = None if labels is None else first_id + np.arange(len(rows))[start : start + size]
            answers.append(adapter.step(rows[start : start + size], ids=ids).argmax(1).numpy())
            if labels is not None and start:
                late = np.arange(start - size, start, every)
                adapter.learn(first_id + late, labels[late])
        return np.concatenate(answers)

    return feed
