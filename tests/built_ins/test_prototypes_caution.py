"""What the default's prototypes do not learn from: a class that fills the stream, and unknown samples."""

import pytest
import torch
from torch import nn

from ouda_core import Adapter
from ouda_plugins.memories.parts.majority import Majority

WIDTH = 256
CENTRES = torch.randn(11, WIDTH, generator=torch.Generator().manual_seed(0)) / 2
EVEN, LOPSIDED = torch.ones(10), torch.tensor([81.0] + [1] * 9)


def drawn(shares, count, seed, strength=1.0):
    random = torch.Generator().manual_seed(seed)
    labels = torch.multinomial(shares, count, True, generator=random)
    return strength * CENTRES[labels] + torch.randn(count, WIDTH, generator=random), labels


def wrapped():
    head = nn.Linear(WIDTH, 10, bias=False)
    head.weight.data = CENTRES[:10] / 4
    return Adapter.wrap(nn.Sequential(head), source=drawn(EVEN, 1000, 1), method={"when": "always"})


def gain(vectors, labels):
    adapter = wrapped()
    served = torch.cat([adapter.step(batch) for batch in vectors.split(36)])
    right = [each.argmax(1) == labels for each in (adapter.predict(vectors, adapted=False), served)]
    return float(right[1].float().mean() - right[0].float().mean())


def test_a_class_that_fills_the_stream_is_not_spread_though_most_answers_are_wrong():
    assert gain(*drawn(LOPSIDED, 1080, 2, strength=0.16)) > -0.02


def test_a_drift_that_favours_one_class_is_still_corrected():
    vectors, labels = drawn(EVEN, 1080, 2, strength=0.5)
    assert gain(vectors + 0.4 * CENTRES[0], labels) > 0.1


@pytest.mark.parametrize("shift", [0, 1000])
@pytest.mark.parametrize(("share", "belief"), [(0.1, 0), (0.9, 1)])
def test_the_skew_tells_a_majority_whatever_the_shift(share, belief, shift):
    random, majority = torch.Generator().manual_seed(0), Majority()
    along = torch.randn(500, 10, generator=random) + shift
    along[:, 3] += 3 * (torch.rand(500, generator=random) < share)
    for batch in along.split(50):
        majority.update(batch, 1000)
    assert majority.belief(torch.eye(10)[3] + 0.1, EVEN / 10) == belief


def test_samples_of_an_unknown_class_draw_no_prototype_to_themselves():
    vectors, labels = drawn(torch.tensor([1.0] * 10 + [1.5]), 1080, 2)
    adapter = wrapped()
    for batch in vectors.split(36):
        adapter.step(batch)
    sums = next(each for key, each in adapter.state_dict().items() if key.endswith(".0.sums"))
    space = adapter._session.engine.live.memories[0].space
    strangers, known = (space.place(vectors[each]).mean(0) for each in (labels == 10, labels < 10))
    assert torch.cosine_similarity(sums, (strangers - known)[None]).max() < 0.05
