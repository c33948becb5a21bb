"""Samples of the source, in any shares, change no answer of the default."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from ouda_core import Adapter

SHAPES = (
    lambda values: values,
    np.exp,
    lambda values: values**3,
    lambda values: np.where(values > 0.7, np.exp(values), 0),
    lambda values: np.round(4 * values + 40),
    lambda values: np.round(values).clip(-1, 2),
    lambda values: np.where(values > -1.3, values, -999),
)
"""Plain, long tails, mostly zeros, whole numbers, codes, and marks for gaps."""


def population(random, width, count):
    """Classes of unequal size that may overlap, in columns that go together."""
    classes = random.integers(2, 7)
    labels = random.choice(classes, count, p=0.02 + (1 - 0.02 * classes) * random.dirichlet(np.ones(classes)))
    values = random.normal(size=(count, 3)) @ random.normal(size=(3, width)) * random.uniform(0, 1)
    values += random.normal(size=values.shape) + random.normal(size=(classes, width))[
        labels
    ] * random.uniform(0.2, 2)
    values /= values.std(0)
    if width > 255:  # A network's features: all alike, and often cut at zero.
        return values.clip(random.choice([0, -np.inf])).astype(np.float32), labels
    shapes = [0, *random.integers(len(SHAPES), size=width - 1)]
    return np.column_stack(
        [SHAPES[shape](each) for shape, each in zip(shapes, values.T, strict=True)]
    ).astype(np.float32), labels


def estimator(rows, labels):
    return Adapter.wrap(
        make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels), source=(rows, labels)
    )


def tree(rows, labels):
    return Adapter.wrap(
        DecisionTreeClassifier(max_depth=6, random_state=0).fit(rows, labels), source=(rows, labels)
    )


def fitted(rows, labels):
    return Adapter.fit({"source": (rows, labels)}, "backbone.iterations=10")


def own_head(rows, labels):
    torch.manual_seed(0)
    return Adapter.wrap(
        torch.nn.Sequential(torch.nn.Linear(rows.shape[1], labels.max() + 1)), source=(rows, labels)
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("model", "width"),
    [
        (estimator, 3),
        (tree, 8),
        (fitted, 20),
        (own_head, 60),
        (estimator, 260),
        (fitted, 256),
        (own_head, 300),
    ],
)
def test_samples_of_the_source_change_no_answer(model, width, seed):
    random = np.random.default_rng([seed, width])
    known = random.choice([300, 1000])
    rows, labels = population(random, width, known + 3000)
    adapter, rows, labels = model(rows[:known], labels[:known]), rows[known:], labels[known:]
    along = (rows.argsort(0).argsort(0) @ random.normal(size=width)).argsort().argsort()
    weights = {
        "any shares": random.dirichlet(np.full(labels.max() + 1, 0.5))[labels] / np.bincount(labels)[labels],
        "the rarest class": labels == np.bincount(labels).argmin(),
        "the top of a column": rows[:, 0] > np.quantile(rows[:, 0], 0.8),
        "one end": along < len(rows) / 5,
    }
    streams = {name: random.choice(len(rows), 300, p=each / each.sum()) for name, each in weights.items()}
    for name, chosen in (streams | {"in runs": labels[:300].argsort()}).items():
        adapter.reset()
        answers = torch.cat([adapter.step(rows[each]) for each in np.split(chosen, 5)])
        assert torch.allclose(answers, adapter.predict(rows[chosen], adapted=False), atol=1e-5), name
        assert not adapter.health().alarm, name
