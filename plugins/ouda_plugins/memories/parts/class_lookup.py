"""Scoring samples against one vector for each class."""

from typing import Literal

import torch
from torch import Tensor

from ouda_core import NeighbourIndex

_CANDIDATES = 100


def class_scores(queries: Tensor, templates: Tensor, metric: Literal["dot", "euclidean"] = "dot") -> Tensor:
    """Samples × classes. Classes beyond the nearest hundred share the score of the last of those."""
    index = NeighbourIndex(templates.shape[1], metric=metric, device=templates.device)
    index.add(templates, torch.arange(len(templates)))
    scores, classes = index.search(queries, min(len(templates), _CANDIDATES))
    return scores[:, -1:].repeat(1, len(templates)).scatter_(1, classes.clamp_min(0), scores)
