"""Blocks are found in any network, and shown to a memory as samples × channels × positions."""

import pytest
import timm
import torch
import torchvision
from torch import nn

from ouda_core import Adapter, UserError


def blocks_of(module, size=16, **options):
    method = {"memories": [{"name": "covariances", **options}], "source_free": True}
    engine = Adapter.wrap(module.eval(), shape=(3, size, size), method=method)._session.engine
    seen = []

    def note(layer, values):
        seen.append((layer.name.removeprefix("body.module."), *values.shape[1:]))
        return values

    engine.trunk(torch.zeros(3, 3, size, size), engine.live.model.layers, note)
    return seen


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 6, 1), nn.Conv2d(6, 4, 1)

    def forward(self, maps):
        change = self.second(self.first(maps).relu())
        change += maps
        return change


class Handwritten(nn.Module):
    """No container lists its parts, and its tokens come before its samples."""

    def __init__(self):
        super().__init__()
        self.stem, self.pool, self.unit = nn.Conv2d(3, 4, 3, padding=1), nn.MaxPool2d(4), Residual()
        self.attention, self.fc = nn.TransformerEncoderLayer(4, 1, 8), nn.Linear(4, 3)

    def forward(self, pictures):
        tokens = self.unit(self.pool(self.stem(pictures))).flatten(2).permute(2, 0, 1)
        return self.fc(self.attention(tokens).mean(0))


def test_a_block_is_what_nothing_passes_by():
    tokens = [("attention.norm1", 4, 16), ("attention", 4, 16)]
    assert blocks_of(Handwritten()) == [("pool", 4, 4, 4), ("unit", 4, 4, 4), *tokens]


def test_a_transformer_keeps_its_class_and_register_tokens():
    sizes = {"img_size": 16, "patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2, "reg_tokens": 2}
    assert blocks_of(timm.models.VisionTransformer(**sizes))[1] == ("blocks.0", 16, 16)


def test_channels_may_come_last():
    swin = torchvision.models.SwinTransformer([2, 2], 8, [2], [1], [2, 2])
    assert blocks_of(swin)[:2] == [("features.0", 8, 8, 8), ("features.1.0", 8, 8, 8)]


def test_a_block_that_returns_a_tuple_is_corrected():
    class Pair(Residual):
        def forward(self, maps):
            return super().forward(maps), None

    class Unpacks(Handwritten):
        def forward(self, pictures):
            return self.fc(self.unit(self.stem(pictures))[0].mean((2, 3)))

    (module := Unpacks()).unit = Pair()
    assert blocks_of(module, blocks=["unit"]) == [("unit", 4, 16, 16)]


def test_a_user_can_name_the_blocks():
    assert blocks_of(Handwritten(), blocks=["unit.*"]) == [("unit.first", 6, 4, 4), ("unit.second", 4, 4, 4)]
    with pytest.raises(UserError, match="no block is called `fc`"):
        blocks_of(Handwritten(), blocks=["fc"])
