"""A stream through an adapter, beside the model alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ouda_core import Adapter
from outside import networks
from outside.streams import Stream, in_order
from outside.trials import source_answers
from row import Row

BATCH, SOURCE_SAMPLES, ORDERS = 36, 1000, ("shuffled", "sorted", "lopsided")


class Played(NamedTuple):
    alone: float
    served: float
    added_loss: float
    """Log loss, less that of the model alone."""
    alarmed: bool


def seeded() -> np.random.Generator:
    return np.random.default_rng(0)


def play(adapter: Adapter, stream: Stream, network: str | None = None) -> Played:
    adapter.reset()
    answers, alarmed, labels = [], False, torch.from_numpy(stream.labels).long()
    for start in range(0, len(labels), BATCH):
        answers.append(adapter.step(stream.inputs[start : start + BATCH]))
        alarmed |= adapter.health().alarm
    both = source_answers(adapter, network, stream.inputs), torch.cat(answers)
    alone, served = (100 * float((each.argmax(1) == labels).float().mean()) for each in both)
    before, after = (float(nn.functional.nll_loss(each.clamp_min(1e-7).log(), labels)) for each in both)
    return Played(alone, served, after - before, alarmed)


def unharmed(work: str, played: list[Played]) -> Row:
    alone, served, loss, alarmed = np.array(played).T
    worst = (served - alone).min()
    measured = (
        f"{alone.mean():.1f} → {served.mean():.1f} on {len(played)} streams; worst {worst:+.1f}; "
        f"log loss {loss.max():+.3f}; {alarmed.sum():.0f} alarms"
    )
    return Row(work, measured, "no loss over 0.5; log loss within 0.02", worst >= -0.5 and loss.max() <= 0.02)


def summary(played: list[Played]) -> str:
    alone, served, loss, _ = np.array(played).T
    worst = (served - alone).min()
    return f"{alone.mean():.1f} → {served.mean():.1f}; worst {worst:+.1f}; log loss {loss.mean():+.2f}"


def wrapped(trained: networks.Trained, *, closed: bool = False, source: bool = True, **how: Any) -> Adapter:
    """`closed` hides the network in a function of bytes."""
    rows = seeded().permutation(len(trained.labels))[:SOURCE_SAMPLES]
    batches = [(trained.images[some], trained.labels[some]) for some in np.array_split(rows, 20)]
    how["source"] = batches if source else None
    if closed:
        return Adapter.wrap(lambda images: trained.outputs(images).softmax(1).numpy(), **how)
    return Adapter.wrap(trained.module, preprocessing=trained.preprocessing, **how)


def still(inputs: np.ndarray, labels: np.ndarray, parts: np.ndarray) -> Iterator[Stream]:
    """The three orders, and the top and bottom fifth by each column of `parts`."""
    random, some = seeded(), seeded().permutation(len(labels))[:1080]
    yield from (in_order(inputs[some], labels[some], order, random) for order in ORDERS[:2])
    common = np.flatnonzero(labels == 3)
    chosen = [np.r_[common, some[: len(common) // 9]]]
    for order in parts.T.argsort(1):
        chosen += [order[: len(order) // 5], order[-(len(order) // 5) :]]
    for rows in (random.permutation(each)[:1080] for each in chosen):
        yield Stream(inputs[rows], labels[rows])


def light(images: np.ndarray) -> np.ndarray:
    """How bright and how blue each is."""
    colours = images.mean((1, 2))
    return np.c_[colours.mean(1), colours[:, 2] - colours[:, 0]]
