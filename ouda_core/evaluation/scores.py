"""Accuracy with what it can hide beside it, and a score that needs no labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def tally(predictions: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Right answers and samples for each class, 2 × classes. Tallies add up. Label -1 is not counted."""
    hits = torch.bincount(labels[predictions == labels], minlength=classes)
    return torch.stack([hits, torch.bincount(labels[labels >= 0], minlength=classes)])


def accuracy(counts: Tensor) -> float:
    return 100 * int(counts[0].sum()) / int(counts[1].sum())


def recall(counts: Tensor, classes: Sequence[str]) -> dict[str, float]:
    """In percent, for the classes that occur."""
    return {
        name: 100 * hits / total for name, hits, total in zip(classes, *counts.tolist(), strict=True) if total
    }


def scores(tallies: dict[str, Tensor], classes: Sequence[str]) -> dict[str, Any]:
    """The `accuracy`, `balanced_accuracy` and `recall` sections of a result, by protocol."""
    recalls = {protocol: recall(counts, classes) for protocol, counts in tallies.items()}
    return {
        "accuracy": {protocol: accuracy(counts) for protocol, counts in tallies.items()},
        "balanced_accuracy": {protocol: sum(each.values()) / len(each) for protocol, each in recalls.items()},
        "recall": recalls,
    }


def nuclear_norm(probabilities: Tensor) -> float:
    """From 0 to 1: high when answers are both confident and spread over the classes."""
    samples, classes = probabilities.shape
    norm = torch.linalg.matrix_norm(probabilities.double(), "nuc")
    return float(norm) / (min(samples, classes) * samples) ** 0.5
