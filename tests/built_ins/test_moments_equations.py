"""`moments` at a network's layers, against the equations of docs/methods/moments.md in their own letters."""

import math

import pytest
import torch
from torch import nn

from ouda_core import Adapter

SHARES = torch.tensor([0.5, 0.3, 0.2])
PATTERNS = torch.randn(3, 2, 6, 6, generator=torch.Generator().manual_seed(0))
OPTIONS = {"horizon": 40, "longest_run": 2, "margin": 1.5, "significance": 2.5, "trust": 0.7, "floor": 1e-9}
TOLERANCE = {"with a source": 0.2, "without": 0.3}


def pictures(labels, seed):
    return PATTERNS[labels] + torch.randn(len(labels), 2, 6, 6, generator=torch.Generator().manual_seed(seed))


LABELS = torch.arange(3).repeat_interleave((200 * SHARES).long())
SOURCE = pictures(LABELS, 1)


@pytest.fixture(scope="module")
def network():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        blocks = [nn.Sequential(nn.Conv2d(width, 4, 2), nn.BatchNorm2d(4), nn.Tanh()) for width in (2, 4, 4)]
        module = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(36, 3))
    optimizer = torch.optim.Adam(module.parameters(), 0.005)
    for _ in range(30):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(SOURCE), LABELS).backward()
        optimizer.step()
    return module.eval().requires_grad_(False)


class Layer:
    """What is kept of one layer. z is samples × 2 × channels."""

    def __init__(self, norm, values):
        self.has_source = values is not None
        if self.has_source:
            self.centre, self.unit = values.mean((0, 2, 3)), values.std((0, 2, 3), correction=0)
            z = self.z(values)
            self.M_c = torch.stack([z[each == LABELS].mean(0) for each in range(3)])
            self.M, self.V = z.mean(0), z.var(0, correction=0)
            self.kappa = max(self.D(self.M_c[c] - self.M) / u(torch.eye(3)[c], SHARES) for c in range(3))
        else:
            self.centre, self.unit, self.kappa = norm.bias, norm.weight.abs(), 1
            self.M = torch.tensor([[0.0], [1.0]]).repeat(1, 4)
        self.seen = torch.empty(0, 2, 4)

    def standard(self, values):
        return (values - self.centre[:, None, None]) / self.unit[:, None, None]

    def z(self, values):
        return torch.stack([self.standard(values).pow(power).mean((2, 3)) for power in (1, 2)], 1)

    def D(self, d):
        terms = d.square() / self.V
        return terms.mean() if self.has_source else terms.quantile(0.5, interpolation="higher")

    def take_in(self, values, weights):
        self.seen, weights = torch.cat([self.seen, self.z(values)]), weights[:, None, None] / weights.sum()
        self.m = (weights * self.seen).sum(0)
        if not self.has_source:
            self.V = (weights * (self.seen - self.m).square()).sum(0)

    def moved(self, values, start, goal):
        (mean, deviation), (new_mean, new_deviation) = (
            (first, (second - first.square()).sqrt())
            for first, second in torch.stack([start, goal])[..., None, None]
        )
        standard = (self.standard(values) - mean) / deviation * new_deviation + new_mean
        return standard * self.unit[:, None, None] + self.centre[:, None, None]


def u(p, shares):
    return (p - shares).square().sum() / (1 - shares.square().sum())


def by_the_page(network, stream, corrected, *, has_source):
    """The probabilities of each batch, and the gains of its layers."""
    shares = SHARES if has_source else torch.full((3,), 1 / 3)
    layers = [
        Layer(block[1], block[:2](network[:place](SOURCE)) if has_source else None)
        for place, block in enumerate(network[:corrected])
    ]
    weights, answers, p, uneven = torch.empty(0), [], shares, 1.0
    for values in stream:
        weights, gains, before = torch.cat([weights, torch.ones(len(values))]), [0.0], None
        n = weights.sum() ** 2 / weights.square().sum()
        for layer, block in zip(layers, network, strict=False):
            layer.take_in(values := block[:2](values), weights)
            if has_source:
                G = torch.tensordot(shares.lerp(p, OPTIONS["trust"]), layer.M_c, 1)
                E = TOLERANCE["with a source"] + OPTIONS["significance"] * (1 / n + 1 / len(SOURCE))
                E += OPTIONS["margin"] * layer.kappa * uneven
            else:
                G, E = layer.M, TOLERANCE["without"] + OPTIONS["significance"] / n
                E += OPTIONS["margin"] * uneven / max(1 - uneven, 1e-9)
            D = counted = layer.D(layer.m - G)
            if not has_source:
                counted, before = D / 2 if before is None else max(min(D, before), D / 8), D
            gains.append(max(gains[-1], float(1 - (E / counted) ** 2)))
            values = block[2](layer.moved(values, G + gains[-1] * (layer.m - G), G))
        probabilities = network[corrected:](values).softmax(1)
        yield probabilities, gains[1:]

        answers += probabilities.argmax(1).tolist()
        p = torch.tensor(answers).bincount(weights, 3) / weights.sum()
        sampling_bias = (1 - p.square().sum()) / (n - 1) / (1 - shares.square().sum())
        uneven = float((u(p, shares) - sampling_bias).clamp(0, 1))
        changes = (torch.tensor([-1, *answers]).diff()[-len(values) :] != 0).sum()
        weights = weights * math.exp(-max(changes, len(values) / OPTIONS["longest_run"]) / OPTIONS["horizon"])


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(("depth", "corrected"), [(0.3, 1), (0.67, 2), (1.0, 3)])
def test_the_answers_are_those_of_the_equations(network, depth, corrected, has_source):
    random = torch.Generator().manual_seed(2)
    mixes = [torch.tensor([0.3, 0.3, 0.4]).multinomial(30, True, generator=random) for _ in range(5)]
    mixes[2] = mixes[2].sort().values
    fading = 0.3 if has_source else 0.14
    stream = [(1 - fading) * pictures(labels, 3 + seed) + fading for seed, labels in enumerate(mixes)]
    moments = OPTIONS | {"name": "moments", "depth": depth, "tolerance": list(TOLERANCE.values())}
    adapter = Adapter.wrap(
        network,
        source=(SOURCE, LABELS) if has_source else None,
        shape=(2, 6, 6),
        method={"memories": [moments], "source_free": True},
        device="cpu",
    )
    expected = list(by_the_page(network, stream, corrected, has_source=has_source))
    for batch, (probabilities, _) in zip(stream, expected, strict=True):
        torch.testing.assert_close(adapter.step(batch), probabilities, atol=1e-4, rtol=0)
    torch.testing.assert_close(adapter.predict(stream[-1]), probabilities, atol=1e-4, rtol=0)
    # Only at a partial gain does each term of E show.
    assert any(0.2 < gain < 0.95 for _, gains in expected for gain in gains)
