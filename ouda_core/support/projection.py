"""Features become points in a plane, which is all that a run keeps of them."""

import warnings
from collections.abc import Mapping
from typing import Literal

import numpy as np

Projection = Literal["pca", "t-sne", "umap"]
_KINDS = ("source", "target", "batch", "recalled")
_FEWEST_NEIGHBOURS = 20
# As fine as a figure shows, and too coarse to give back even the rows of a table of two columns.
_GRID = 255


def in_planes(tensors: Mapping[str, np.ndarray], projection: Projection) -> dict[str, np.ndarray]:
    """The features `step.N.source` and their like become points, in one plane for each step.

    A model that diverged has features that no projection can place, and its step is dropped.
    """
    result = dict(tensors)
    for step in {key.rpartition(".")[0] for key in tensors if key.startswith("step.")}:
        keys = [key for kind in _KINDS if (key := f"{step}.{kind}") in tensors]
        if tensors[keys[0]].dtype == np.uint8:
            continue
        features = np.concatenate([result.pop(key) for key in keys], dtype=np.float64)
        if np.isfinite(features).all():
            points = _plane(features, projection)
            points = points - points.min(0)
            points = np.rint(points * (_GRID / (points.max() or 1))).astype(np.uint8)
            ends = np.cumsum([len(tensors[key]) for key in keys])
            result |= dict(zip(keys, np.split(points, ends[:-1]), strict=True))
    return result


def _plane(features: np.ndarray, projection: Projection) -> np.ndarray:
    features = np.pad(features - features.mean(0), [(0, 0), (0, max(0, 2 - features.shape[1]))])
    if projection == "pca" or len(features) < _FEWEST_NEIGHBOURS or not features.any():
        from sklearn.utils.extmath import randomized_svd

        left, lengths, _ = randomized_svd(features, 2, random_state=0)
        return left * lengths
    if projection == "umap":
        from umap import UMAP

        with warnings.catch_warnings(action="ignore"):
            return UMAP(random_state=0, n_jobs=1, min_dist=0.3).fit_transform(features)
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(features) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(features)
