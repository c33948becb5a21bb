"""Scoring samples against one vector for each class."""

from typing import Literal

from torch import Tensor

_CANDIDATES = 100


def class_scores(queries: Tensor, templates: Tensor, metric: Literal["dot", "euclidean"] = "dot") -> Tensor:
    """Samples × classes: the dot product, or minus half the squared distance.

    Classes beyond the nearest hundred share the score of the last of those.
    """
    scores = queries @ templates.T
    if metric == "euclidean":
        scores -= (queries.square().sum(1, keepdim=True) + templates.square().sum(1)) / 2
    return (
        scores.clamp_min(scores.topk(_CANDIDATES).values[:, -1:]) if len(templates) > _CANDIDATES else scores
    )
