"""Nearest-neighbour lookups through faiss, for memories that keep vectors."""

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ouda_core.interfaces.state import Stateful

_MOST_ON_GPU = 2048
_TRAINING_PER_LIST = 40
# faiss would reserve up to 1.5 GiB of the GPU at once. This holds the scores of 128 queries against 100,000
# vectors, and a search that needs more allocates it for as long as it runs.
_GPU_SCRATCH_BYTES = 64 * 2**20


class NeighbourIndex(Stateful):
    """Vectors under ids of the caller's choice. Kept in a memory's attribute, it is saved with it.

    Search is exact up to `exact_up_to` vectors. Past that, the vectors are clustered once into about
    √n lists (IVF) and a query looks into the `probes` nearest lists.

    Args:
        width: Of the vectors.
        metric: What makes two vectors near.
        exact_up_to: The most vectors that are searched exactly.
        probes: How many lists a query looks into past that.
        device: Where the vectors are kept.

    Examples:
        >>> import torch
        >>> from ouda_core import NeighbourIndex
        >>> index = NeighbourIndex(2)
        >>> index.add(torch.eye(2), torch.tensor([7, 8]))
        >>> scores, ids = index.search(torch.tensor([[0.1, 0.9]]), 1)
        >>> ids.tolist()
        [[8]]
    """

    def __init__(
        self,
        width: int,
        *,
        metric: Literal["dot", "euclidean"] = "dot",
        exact_up_to: int = 100_000,
        probes: int = 16,
        device: torch.device | str = "cpu",
    ) -> None:
        self.vectors = torch.empty(0, width, device=device)
        self.ids = torch.empty(0, dtype=torch.long, device=device)
        self.centroids = torch.empty(0, width, device=device)
        self._metric, self._exact_up_to, self._probes = metric, exact_up_to, probes
        self._index: Any = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": None}

    def add(self, vectors: Tensor, ids: Tensor) -> None:
        """Keep each row of `vectors` under its whole number in `ids`."""
        vectors, ids = vectors.detach().to(self.vectors), ids.to(self.ids)
        self.vectors, self.ids = torch.cat([self.vectors, vectors]), torch.cat([self.ids, ids])
        if len(self) > self._exact_up_to and not len(self.centroids) and _faiss():
            self.centroids, self._index = self._cluster(), None
        elif self._updates_in_place():
            self._index.add_with_ids(_array(vectors), _array(ids))
        else:
            self._index = None

    def remove(self, ids: Tensor) -> None:
        """Drop the vectors that have these ids."""
        kept = ~torch.isin(self.ids, ids.to(self.ids))
        self.vectors, self.ids = self.vectors[kept], self.ids[kept]
        if self._updates_in_place():
            self._index.remove_ids(_array(ids.long()))
        else:
            self._index = None

    def search(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Scores and ids, best first, each queries × count. A score is the dot product, or minus half
        the squared distance. Where there are too few neighbours, the id is −1 and the score −inf."""
        scores = queries.new_full((len(queries), count), -torch.inf)
        ids = torch.full_like(scores, -1, dtype=torch.long)
        if (found := min(count, len(self))) and len(queries):
            by_faiss = _faiss() and (self.vectors.is_cpu or found <= _MOST_ON_GPU)
            search = self._search_faiss if by_faiss else self._search_torch
            scores[:, :found], ids[:, :found] = search(queries.detach(), found)
        return scores.masked_fill_(ids < 0, -torch.inf), ids

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore(state)
        self._index = None

    def _search_torch(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        is_dot = self._metric == "dot"
        scores = queries @ self.vectors.T if is_dot else torch.cdist(queries, self.vectors).square() / -2
        best, places = scores.topk(count)
        return best, self.ids[places]

    def _search_faiss(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        if self._index is None:
            self._index = self._build()
        # Without BLAS a small batch is up to ten times slower. The setting is the whole process's.
        settings = _faiss().cvar
        threshold, settings.distance_compute_blas_threshold = settings.distance_compute_blas_threshold, 1
        try:
            values, found = map(torch.from_numpy, self._index.search(_array(queries.float()), count))
        finally:
            settings.distance_compute_blas_threshold = threshold
        if not len(self.centroids):
            found = self.ids.cpu()[found].masked_fill_(found < 0, -1)
        return values if self._metric == "dot" else values / -2, found

    def _build(self) -> Any:
        faiss, width = _faiss(), self.vectors.shape[1]
        metric = faiss.METRIC_INNER_PRODUCT if self._metric == "dot" else faiss.METRIC_L2
        index = faiss.IndexFlat(width, metric)
        if len(self.centroids):
            index.add(_array(self.centroids))
            index = faiss.IndexIVFFlat(index, width, len(self.centroids), metric)
            index.nprobe = self._probes
            index.add_with_ids(_array(self.vectors), _array(self.ids))
        else:
            index.add(_array(self.vectors))
        if self.vectors.is_cuda and faiss.get_num_gpus():
            return faiss.index_cpu_to_gpu(_gpu_resources(), self.vectors.device.index, index)
        return index

    def _updates_in_place(self) -> bool:
        """A flat index is quick to build again, and one on a GPU cannot remove."""
        return self._index is not None and len(self.centroids) > 0 and self.vectors.is_cpu

    def _cluster(self) -> Tensor:
        means = _faiss().Kmeans(
            self.vectors.shape[1],
            int(len(self) ** 0.5),
            niter=10,
            spherical=self._metric == "dot",
            min_points_per_centroid=1,
            max_points_per_centroid=_TRAINING_PER_LIST,
        )
        means.train(_array(self.vectors))
        return torch.from_numpy(means.centroids).to(self.vectors)


@cache
def _faiss() -> Any:
    """None on macOS, where its OpenMP is reported to clash with torch's: torch searches exactly there."""
    if sys.platform == "darwin":
        return None
    import faiss

    return faiss


@cache
def _gpu_resources() -> Any:
    resources = _faiss().StandardGpuResources()
    resources.setTempMemory(_GPU_SCRATCH_BYTES)
    return resources


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().contiguous().numpy()
