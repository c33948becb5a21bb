"""A stream through an adapter, with a look at its health now and then. Labels only score, unless asked."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ouda_core import Adapter, Health

BATCH, RECENT, EVERY = 36, 500, 288
SHARE, DELAY = 0.05, 100
UNTEMPERED = {"name": "auto", "memories": {"feedback": {"temper": False}}}
"""The same answers and estimates as the default, with the confidence that the simple estimates need."""

Figures = dict[str, Any]


class Played(NamedTuple):
    probabilities: np.ndarray
    unknown: np.ndarray
    healths: dict[int, Health]
    """By the number of samples so far."""
    labelled: np.ndarray


def play(
    adapter: Adapter, inputs: np.ndarray, labels: np.ndarray | None = None, share: float = SHARE
) -> Played:
    """With `labels`, that share of them is handed in, each `DELAY` samples late."""
    adapter.reset()
    replies, healths, count = [], {}, len(inputs)
    labelled = np.flatnonzero(np.random.default_rng(count).random(count) < share * (labels is not None))
    for start in range(0, count, BATCH):
        end = min(start + BATCH, count)
        batch, ids = inputs[start:end], None if labels is None else range(start, end)
        replies.append(adapter.answer(batch, ids))
        if labels is not None:
            due = labelled[(start <= labelled + DELAY) & (labelled + DELAY < end)]
            adapter.learn(due, labels[due])
        if end == count or (end >= RECENT and end % EVERY == 0):
            healths[end] = adapter.health()
    probabilities, unknown = (
        np.concatenate([getattr(each, name) for each in replies]) for name in ("probabilities", "unknown")
    )
    return Played(probabilities, unknown, healths, labelled)


def threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """ATC's (Garg and others, 2022): as many of these samples are less confident as are wrong."""
    return float(np.quantile(probabilities.max(1), np.mean(probabilities.argmax(1) != labels)))


def looks(played: Played, labels: np.ndarray, atc: float = 0.0, **about: Any) -> Iterator[Figures]:
    right, confidence = 100.0 * (played.probabilities.argmax(1) == labels), played.probabilities.max(1)
    for end, health in played.healths.items():
        recent, (low, high) = slice(max(end - RECENT, 0), end), health.estimated_interval or (None, None)
        known = played.labelled[(recent.start <= played.labelled) & (played.labelled + DELAY < end)]
        common = np.bincount(labels[recent]).argmax()
        yield about | {
            "late": bool(len(played.labelled)),
            "accuracy": right[recent].mean(),
            "estimate": health.estimated_accuracy,
            "low": low,
            "high": high,
            "confidence": 100 * float(confidence[recent].mean()),
            "atc": 100 * np.mean(confidence[recent] >= atc),
            "labels": right[known].mean() if len(known) else None,
            "share": abs(list(health.class_shares.values())[common] - np.mean(labels[recent] == common)),
        }
