"""Losses of single samples, and their mean under the memories' weights."""

from torch import Tensor

from ouda_core import Embedded


def entropies(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


def cross_entropies(logits: Tensor, taught: Tensor) -> Tensor:
    """Of each row of `logits`, against the probabilities of the logits `taught`."""
    return -(taught.softmax(1) * logits.log_softmax(1)).sum(1)


def weighted_mean(losses: Tensor, target: Embedded) -> Tensor:
    return (losses if target.weights is None else losses * target.weights).mean()
