"""Streams of which 5% of the labels come 100 samples late. Accuracies are `online`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ouda_core import Adapter
from outside import streams
from outside.rows import TABLES
from outside.streams import Stream
from setting import SEEDS, Lines, Setting, batches, spread

SHARE, DELAY, LONG_STREAM = 0.05, 100, 5000


def schedule(samples: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of each batch, and those whose labels arrive after it."""
    labelled = np.flatnonzero(np.random.default_rng([seed, 5]).random(samples) < SHARE)
    for rows in batches(np.arange(samples)):
        yield rows, labelled[(rows[0] <= labelled + DELAY) & (labelled + DELAY <= rows[-1])]


def served(adapter: Adapter, stream: Stream, seed: int | None) -> np.ndarray:
    """100 for each right answer and 0 for each wrong one. Without a seed, no label is handed in."""
    adapter.reset()
    answers = []
    for rows, due in schedule(len(stream.labels), seed or 0):
        answers.append(adapter.step(stream.inputs[rows], ids=None if seed is None else rows).argmax(1))
        if seed is not None:
            adapter.learn(due, stream.labels[due])
    return 100.0 * (np.concatenate(answers) == stream.labels)


def source_only(adapter: Adapter, stream: Stream) -> np.ndarray:
    answers = [adapter.predict(each, adapted=False).argmax(1) for each in batches(stream.inputs)]
    return 100.0 * (np.concatenate(answers) == stream.labels)


def harmful(setting: Setting) -> Lines:
    adapter, test = setting.wrapped("bn"), np.load(setting.data / "cifar10" / "test.npz")
    images, labels, half = test["x"][:LONG_STREAM], test["y"][:LONG_STREAM], LONG_STREAM // 2
    found = []
    for seed in SEEDS:
        stream = streams.in_order(images, labels, "sorted", np.random.default_rng(seed))
        late = Stream(stream.inputs[half:], stream.labels[half:])
        found.append(
            (
                source_only(adapter, late).mean(),
                served(adapter, late, None).mean(),
                served(adapter, stream, seed)[half:].mean(),
            )
        )
    source, alone, helped = (spread(list(each)) for each in zip(*found, strict=True))
    yield (
        "`bn` on 5,000 clean pictures sorted by class, the second half",
        f"source-only {source}, no labels {alone}, late labels {helped}",
    )


def helpful(setting: Setting) -> Lines:
    adapter, found = setting.wrapped("bn"), []
    for seed, corruption in enumerate(streams.CORRUPTIONS):
        stream = setting.cifar(corruption)
        found.append(
            [
                source_only(adapter, stream).mean(),
                *(served(adapter, stream, each).mean() for each in (None, seed)),
            ]
        )
    source, alone, helped = np.mean(found, 0)
    yield (
        "`bn` on 15 corruptions, shuffled",
        f"source-only {source:.1f}, no labels {alone:.1f}, late labels {helped:.1f}",
    )


def tables(setting: Setting) -> Lines:
    for name in TABLES:
        source, stream = streams.table(setting.data, name)
        adapter = Adapter.fit({"source": (source.inputs, source.labels)})
        helped = [served(adapter, stream, seed).mean() for seed in SEEDS]
        before, alone = source_only(adapter, stream).mean(), served(adapter, stream, None).mean()
        yield (
            f"`auto` on {name}",
            f"source-only {before:.1f}, no labels {alone:.1f}, "
            f"late labels {spread(helped)} (least {min(helped):.1f})",
        )


def river_models(setting: Setting) -> Lines:
    from river import forest, linear_model, preprocessing

    def accuracy(model: Any, source: Stream, stream: Stream) -> float:
        for row in np.random.default_rng(0).permutation(len(source.labels)):
            model.learn_one(dict(enumerate(source.inputs[row].tolist())), int(source.labels[row]))
        answers = []
        for rows, due in schedule(len(stream.labels), 0):
            answers += [model.predict_one(dict(enumerate(each))) for each in stream.inputs[rows].tolist()]
            for row in due:
                model.learn_one(dict(enumerate(stream.inputs[row].tolist())), int(stream.labels[row]))
        return 100 * float(np.mean(np.array(answers) == stream.labels))

    for name in TABLES:
        data = streams.table(setting.data, name)
        linear = accuracy(preprocessing.StandardScaler() | linear_model.SoftmaxRegression(), *data)
        trees = accuracy(forest.ARFClassifier(seed=0), *data)
        yield (
            f"river on {name}, with the first seed's late labels",
            f"softmax regression {linear:.1f}, adaptive forest {trees:.1f}",
        )
