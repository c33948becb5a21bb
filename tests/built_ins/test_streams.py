import numpy as np
import pytest

from ouda_core import TargetLayout
from ouda_plugins.streams.epochs import Epochs
from ouda_plugins.streams.ordered import Ordered
from ouda_plugins.streams.shuffled import Shuffled


def batches(stream, seed=0):
    layout = TargetLayout(domains=np.zeros(10, int))
    return [each.rows.tolist() for each in stream.deliveries(layout, np.random.default_rng(seed))]


def test_ordered():
    assert batches(Ordered(batch_size=4)) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_shuffled_delivers_each_sample_once_in_the_seeds_order():
    stream = Shuffled(batch_size=4)
    assert [len(batch) for batch in batches(stream)] == [4, 4, 2]
    assert sorted(np.concatenate(batches(stream))) == list(range(10))
    assert batches(stream) == batches(stream) != batches(stream, seed=1)


def test_epochs_shuffles_each_pass_anew():
    first, second, third = batches(Epochs(batch_size=10, epochs=3))
    assert sorted(first) == sorted(second) == sorted(third) == list(range(10))
    assert first != second != third


@pytest.mark.parametrize(
    ("count", "sizes"), [(0, []), (3, [3]), (36, [36]), (44, [44]), (45, [36, 9]), (75, [36, 39])]
)
def test_a_remainder_of_under_a_quarter_joins_the_batch_before(count, sizes):
    assert [len(each.rows) for each in Ordered().in_batches(np.arange(count))] == sizes
