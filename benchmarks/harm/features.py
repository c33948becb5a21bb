"""Features, digits and signals: with nothing to win, and with drift."""

from collections.abc import Iterator
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from ouda_core import Adapter
from ouda_plugins.datasets.demo import Demo
from outside.streams import Stream, in_order
from playing import ORDERS, Played, play, seeded, still, summary, unharmed
from row import Row

# The second release (94069cc) on these very streams, with `runs` switched off.
UNGATED = {
    "Office-31 features, shuffled": 88.62,
    "Office-31 features, sorted": 86.44,
    "the demo": 82.8,
    "usps-train to mnist-test": 98.1,
    "mnist-train to usps-train": 98.6,
}


def _gaining(work: str, played: list[Played]) -> Row:
    met = np.mean([each.served for each in played]) >= UNGATED[work] - 0.5
    return Row(work, summary(played), f"within 0.5 of {UNGATED[work]:.1f}", bool(met))


@cache
def _office(data: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    files = (np.load(data / "office31-resnet50" / f"{each}.npz") for each in ("amazon", "dslr", "webcam"))
    return [(each["x"].astype(np.float32), each["y"]) for each in files]


def clean(data: Path) -> Iterator[Row]:
    played = []
    for vectors, labels in _office(data):
        known, held = np.array_split(seeded().permutation(len(labels)), 2)
        logistic, head = LogisticRegression().fit(vectors[known], labels[known]), nn.Linear(2048, 31)
        head.load_state_dict(
            {"weight": torch.tensor(logistic.coef_), "bias": torch.tensor(logistic.intercept_)}
        )
        adapter = Adapter.wrap(nn.Sequential(head), source=(vectors[known], labels[known]))
        streams = still(vectors[held], labels[held], vectors[held].mean(1, keepdims=True))
        played += [play(adapter, each) for each in streams]
    yield unharmed("Office-31 features, held-out halves, a torch head", played)


def domains(data: Path) -> Iterator[Row]:
    adapters = [Adapter.fit({"source": each}) for each in _office(data)]
    pairs = [(adapters[source], _office(data)[target]) for source, target in permutations(range(3), 2)]
    for order in ORDERS[:2]:
        played = [play(adapter, in_order(*target, order, seeded())) for adapter, target in pairs]
        yield _gaining(f"Office-31 features, {order}", played)

    # Descent magnifies rounding, so one stream alone can land two points away on another CPU.
    written, played = Demo(part="handwritten").read(), []
    for seed in range(3):
        adapter = Adapter.fit({"source": "demo/fonts", "backbone": {"name": "cnn", "size": 16}, "seed": seed})
        orders = (np.random.default_rng(each) for each in range(2))
        played += [
            play(adapter, in_order(written.inputs, written.labels, "shuffled", each)) for each in orders
        ]
    yield _gaining("the demo", played)
    for source, target in (("usps-train", "mnist-test"), ("mnist-train", "usps-train")):
        adapter = Adapter.fit({"source": str(data / "digits" / f"{source}.npz")})
        digits = np.load(data / "digits" / f"{target}.npz")
        rows = seeded().permutation(len(digits["y"]))[:3600]
        yield _gaining(f"{source} to {target}", [play(adapter, Stream(digits["x"][rows], digits["y"][rows]))])


def signals(data: Path) -> Iterator[Row]:
    """Three convolutions learn 22 people's gestures, and meet 18 others. The second network was held out."""
    emg = dict(np.load(data / "emg.npz"))
    inputs, labels, known = (
        emg["x"] / np.float32(32),
        emg["y"].astype(int),
        np.flatnonzero(emg["part"] == "source"),
    )
    people = [np.flatnonzero(emg["part"] == each) for each in np.unique(emg["part"]) if each != "source"]
    for seed, (name, norm) in enumerate({"batch norm": nn.BatchNorm1d, "no norm": nn.Identity}.items()):
        torch.manual_seed(seed)
        sizes = ((8, 32, 5, 1, 2), (32, 48, 5, 2, 2), (48, 64, 5, 2, 2))
        blocks = [layer for each in sizes for layer in (nn.Conv1d(*each), norm(each[1]), nn.ReLU())]
        network = nn.Sequential(*blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 7))
        descent = torch.optim.Adam(network.parameters(), 3e-3)
        for rows in np.random.default_rng(seed).choice(known, (600, 64)):
            descent.zero_grad()
            nn.functional.cross_entropy(
                network(torch.tensor(inputs[rows])), torch.tensor(labels[rows])
            ).backward()
            descent.step()
        adapter = Adapter.wrap(network.eval(), source=(inputs[known], labels[known]))
        for order, each in {"shuffled": map(seeded().permutation, people), "in order": people}.items():
            played = [play(adapter, Stream(inputs[rows], labels[rows])) for rows in each]
            gains = np.array([each.served - each.alone for each in played])
            met = gains.min() >= -3 and gains.mean() >= 4
            yield Row(f"muscle signals, {name}, {order}", summary(played), "+4; no person loses over 3", met)
