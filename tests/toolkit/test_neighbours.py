from unittest.mock import Mock

import pytest
import torch

from ouda_core import NeighbourIndex
from ouda_core.toolkit import neighbours

RANDOM = torch.Generator().manual_seed(0)
VECTORS, QUERIES = torch.randn(900, 8, generator=RANDOM), torch.randn(20, 8, generator=RANDOM)
IDS = 7 * torch.arange(900) + 3


def assert_brute_force(index, kept, metric):
    vectors = VECTORS[kept].double()
    squared = (QUERIES[:, None] - vectors).square().sum(2)
    best, places = (QUERIES.double() @ vectors.T if metric == "dot" else -squared / 2).topk(5)
    scores, ids = index.search(QUERIES, 5)
    assert torch.equal(ids, IDS[kept][places])
    torch.testing.assert_close(scores, best.float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("metric", ["dot", "euclidean"])
@pytest.mark.parametrize("engine", ["flat", "ivf", "torch"])
def test_additions_evictions_and_a_restore_against_brute_force(metric, engine, monkeypatch):
    if engine == "torch":
        monkeypatch.setattr(neighbours, "_faiss", lambda: None)
    elif not neighbours._faiss():
        pytest.skip("faiss is not used on this platform")
    options = {"metric": metric, "exact_up_to": 400 if engine == "ivf" else 1000, "probes": 100}
    index, kept = NeighbourIndex(8, **options), torch.zeros(900, dtype=torch.bool)
    for start in (0, 300, 600):
        index.add(VECTORS[start : start + 300], IDS[start : start + 300])
        kept[start : start + 300] = True
        assert_brute_force(index, kept, metric)
        index.remove(IDS[start : start + 300 : 4])
        kept[start : start + 300 : 4] = False
        assert_brute_force(index, kept, metric)
    assert (len(index.centroids) > 0) == (engine == "ivf")
    restored = NeighbourIndex(8, **options)
    restored.restore(index.state())
    assert_brute_force(restored, kept, metric)


def test_a_few_probes_find_most_neighbours_and_the_same_after_a_restore():
    exact, rough, restored = (NeighbourIndex(8, exact_up_to=size, probes=6) for size in (1000, 10, 10))
    for index in (exact, rough):
        index.add(VECTORS, IDS)
    restored.restore(rough.state())
    true, found = exact.search(QUERIES, 5)[1], rough.search(QUERIES, 5)[1]
    assert (true[:, :, None] == found[:, None]).any(2).float().mean() > 0.85
    assert torch.equal(restored.search(QUERIES, 5)[1], found)


@pytest.mark.parametrize("size", [0, 2])
def test_missing_neighbours_are_marked(size):
    index = NeighbourIndex(8)
    index.add(VECTORS[:size], IDS[:size])
    scores, ids = index.search(QUERIES, 3)
    assert (ids[:, :size] > 0).all()
    assert (ids[:, size:] == -1).all()
    assert scores[:, size:].isneginf().all()


def test_faiss_is_told_to_reserve_little_of_the_gpu(monkeypatch):
    monkeypatch.setattr(neighbours, "_faiss", Mock)
    (reserved,) = neighbours._gpu_resources.__wrapped__().setTempMemory.call_args.args
    assert reserved <= 2**27
