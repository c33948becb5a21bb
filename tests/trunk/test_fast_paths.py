"""Each fast path against the plain one."""

import numpy as np
import pytest
import timm
import torch
from torch import nn

import ouda_core
from ouda_core import Network
from ouda_core.config.settings import Speed
from ouda_core.testing.second_device import DEVICE, SecondDevice, is_on_device
from ouda_core.trunk.folding import folded
from ouda_core.trunk.trunk import Trunk

CPU = torch.device("cpu")


def with_statistics(module):
    torch.manual_seed(0)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.running_mean, layer.running_var, layer.weight.data, layer.bias.data):
                tensor.uniform_(0.5, 1.5)
    return module.eval().requires_grad_(False)


def small_network():
    return with_statistics(nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()))


def count_norms(module):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())


def test_folding_removes_a_resnets_batch_norm_and_leaves_the_original():
    network, images = with_statistics(timm.create_model("resnet18")), torch.randn(2, 3, 32, 32)
    fast = folded(network, images)
    assert (count_norms(fast), count_norms(network)) == (0, 20)
    torch.testing.assert_close(fast(images), network(images), rtol=1e-3, atol=1e-3)


class Bypass(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

    def forward(self, images):
        plain = self.convolution(images)
        return self.norm(plain) + plain


def test_a_network_that_folding_would_change_is_left_alone():
    network = with_statistics(Bypass())
    assert folded(network, torch.randn(1, 3, 4, 4)) is network


class RoundsToTf32(SecondDevice):
    """Its convolutions keep 10 of float32's 23 bits, as CUDA's do by default."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is not torch.conv2d or not is_on_device(arguments[0]):
            return super().__torch_function__(function, types, arguments, keywords)
        rounded = [
            ((each.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32) for each in arguments[:2]
        ]
        output = function(*rounded, *arguments[2:])
        output.untyped_storage().on_second_device = True
        return output


class SlightBypass(Bypass):
    def forward(self, images):
        plain = self.convolution(images)
        return self.norm(plain) + plain / 200


def test_under_tf32_folding_goes_ahead_and_a_slight_change_is_still_caught():
    networks = [small_network(), with_statistics(SlightBypass())]
    with RoundsToTf32():
        images = torch.randn(1, 3, 16, 16, device=DEVICE)
        fast, left = (folded(each.to(DEVICE), images) for each in networks)
        assert all(map(is_on_device, [*fast.parameters(), *left.parameters()]))
    assert count_norms(fast) == 0
    assert left is networks[1]


class ReadsItsLayer(Bypass):
    def forward(self, images):
        return self.norm(self.convolution(images)) / self.convolution.out_channels


@pytest.mark.parametrize(
    "build",
    [
        ReadsItsLayer,
        lambda: nn.Sequential(nn.Conv2d(3, 3, 3, padding="same"), nn.BatchNorm2d(3)),
        lambda: nn.Sequential(nn.Conv2d(3, 3, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(3)),
    ],
)
def test_unusual_convolutions_are_folded(build):
    network, images = with_statistics(build()), torch.randn(2, 3, 4, 4)
    fast = folded(network, images)
    assert count_norms(fast) == 0
    torch.testing.assert_close(fast(images), network(images))


@pytest.mark.parametrize(
    ("speed", "tolerance"),
    [
        (Speed(), 1e-4),
        (Speed(precision="bfloat16"), 0.1),
        pytest.param(Speed(compile=True), 1e-4, marks=pytest.mark.slow),
    ],
)
def test_the_trunk_gives_the_plain_forward_pass(speed, tolerance):
    network, images = small_network(), torch.randn(8, 3, 224, 224)
    found = Trunk(Network(head=nn.Identity()), network, CPU, speed)(images)
    assert found.dtype == torch.float32
    assert (found - network(images)).abs().max() < tolerance


def test_precisions_do_not_share_cached_outputs(tmp_path):
    network, images = small_network(), np.random.default_rng(0).random((3, 3, 8, 8), np.float32)
    exact, rough, again = (
        Trunk(Network(head=nn.Identity()), network, CPU, Speed(precision=each))
        for each in ("float32", "bfloat16", "float32")
    )
    outputs = [trunk.over(images, "source", tmp_path).take(np.arange(3)) for trunk in (exact, rough, again)]
    assert [trunk.embedded for trunk in (exact, rough, again)] == [3, 3, 0]
    assert not torch.equal(outputs[0], outputs[1])


def test_bfloat16_adapts_like_float32_and_resumes_exactly(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(60) % 3
    np.savez(tmp_path / "source.npz", x=3 * np.eye(3, 6)[labels] + random.normal(size=(60, 6)), y=labels)
    config = {"source": str(tmp_path / "source.npz"), "backbone": {"iterations": 30}, "device": "cpu"}
    ouda_core.Adapter.fit(config, "method=shot-im", "method.iterations=5").save(tmp_path / "fitted")
    first, second = random.normal(1, 2, (2, 24, 6))

    def load(name, precision):
        return ouda_core.Adapter.load(tmp_path / name, precision=precision, device="cpu")

    exact, rough = load("fitted", "float32"), load("fitted", "bfloat16")
    unadapted, expected = exact.predict(first), exact.step(first)
    assert 0 < (rough.step(first) - expected).abs().mean() < 0.1 * (unadapted - expected).abs().mean()
    rough.save(tmp_path / "half-way")
    assert torch.equal(load("half-way", "bfloat16").step(second), rough.step(second))
