"""A user's module gets the channels-last layout only where its code can take it."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from ouda_core import Adapter, Network


class Classifier(nn.Module):
    def __init__(self, between=lambda maps: maps, norm=nn.BatchNorm2d):
        super().__init__()
        self.conv, self.norm, self.fc = nn.Conv2d(3, 4, 6), norm(4), nn.Linear(4, 3)
        self.between = between

    def forward(self, images):
        maps = self.between(self.norm(self.conv(images)).relu())
        return self.fc(maps.amax((2, 3)))


class GhostNorm(nn.BatchNorm2d):
    """Regroups its input, but only while it trains."""

    def forward(self, maps):
        if self.training:
            maps = maps.view(1, -1, *maps.shape[2:]).view_as(maps)
        return super().forward(maps)


class ViewsItsGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, maps):
        context.save_for_backward(maps)
        return maps.clone()

    @staticmethod
    def backward(context, gradient):
        return torch.empty_like(*context.saved_tensors).copy_(gradient).view(-1).view_as(gradient)


def flattens(maps):
    return maps.view(len(maps), -1).view_as(maps)


def merges_samples_and_channels(maps):
    return maps.view(-1, *maps.shape[2:]).view_as(maps)


def reads_memory_in_order(maps):
    return maps.as_strided(maps.shape, torch.empty(maps.shape).stride())


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("side", "expected"), [(8, torch.channels_last), (9, torch.contiguous_format)])
def test_the_fast_layout_is_used_for_the_shape_that_was_tried(side, expected):
    body, seen = Network.around(Classifier(), shape=(3, 8, 8)).body, []
    body.module.conv.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    body(torch.randn(2, 3, side, side))
    assert seen[0].is_contiguous(memory_format=expected)


@pytest.mark.parametrize("method", ["source-only", "tent"])
@pytest.mark.parametrize(
    ("parts", "tried_side"),
    [
        ({}, 8),
        ({"between": flattens}, 8),
        ({"between": flattens}, 6),  # One pixel is left there, which any layout can flatten.
        ({"between": merges_samples_and_channels}, 8),
        ({"between": reads_memory_in_order}, 8),
        ({"between": ViewsItsGradient.apply}, 8),
        ({"norm": GhostNorm}, 8),
    ],
)
def test_a_module_answers_as_it_does_in_plain_pytorch(parts, tried_side, method):
    module, images = Classifier(**parts).eval(), torch.randn(36, 3, 8, 8)
    adapter = Adapter.wrap(module, method=method, shape=(3, tried_side, tried_side), device="cpu")
    plain = deepcopy(module)
    if method == "tent":
        optimizer = torch.optim.Adam(plain.train().norm.parameters(), 1e-3)
        torch.distributions.Categorical(logits=plain(images)).entropy().mean().backward()
        optimizer.step()
    torch.testing.assert_close(adapter.step(images), plain(images).softmax(1), rtol=0, atol=1e-5)
