"""`spectrum` and `covariances`, alone and in the default."""

import numpy as np
import pytest
import torch
from scipy import fft
from torch import nn

from ouda_core import Adapter
from ouda_plugins.memories.parts.pace import Pace, PaceOptions

SIDE = 16
WAVE = torch.cos((torch.arange(SIDE) + 0.5) * torch.pi * 3 / SIDE).expand(3, SIDE, SIDE)


def stripes(count, seed):
    """Upright or lying, in noise of each colour."""
    random, labels = torch.Generator().manual_seed(seed), torch.arange(count) % 2
    labels = labels[torch.randperm(count, generator=random)]
    waves = torch.stack([WAVE, WAVE.mT])[labels] * (0.8 + 0.4 * torch.rand(count, 1, 1, 1, generator=random))
    return waves + 0.3 * torch.randn(count, 3, SIDE, SIDE, generator=random), labels


def alone(name, **options):
    return {"memories": [{"name": name, **options}], "source_free": True}


class Judge:
    """A function that keeps what it was given. Its answer needs the source's contrast."""

    def __init__(self, sureness=8):
        self.sureness, self.given = sureness, []

    def __call__(self, pictures):
        self.given.append(pictures)
        lying = (pictures * WAVE.mT).mean((1, 2, 3))
        return torch.stack([torch.full_like(lying, 0.25), lying], 1).mul(self.sureness).softmax(1)


def restoring(judge=None, **options):
    return Adapter.wrap(
        judge := judge or Judge(), source=stripes(200, 0), method=alone("spectrum", **options)
    ), judge


def test_lost_contrast_and_a_colour_cast_are_taken_back():
    (adapter, judge), (pictures, _) = restoring(strength=1), stripes(200, 0)
    adapter.step(0.4 * pictures + torch.tensor([0.5, 0, -0.2])[:, None, None])
    adapter.predict(0.4 * pictures + torch.tensor([0.5, 0, -0.2])[:, None, None])
    assert (judge.given[-1] - pictures).square().mean().sqrt() < 0.15


def test_added_noise_is_damped_by_wieners_gain():
    (adapter, judge), (pictures, _) = restoring(strength=1, trust=0), stripes(200, 1)
    noisy = pictures + 0.6 * torch.randn(pictures.shape, generator=torch.Generator().manual_seed(2))
    adapter.step(noisy)
    adapter.predict(noisy)
    before, after = (
        fft.dctn(each.numpy(), axes=(2, 3))[..., 8:, 8:].std() for each in (noisy, judge.given[-1])
    )
    assert after / before == pytest.approx(0.3**2 / (0.3**2 + 0.6**2), rel=0.05)


def test_detail_that_only_the_colours_have_lost_is_not_lifted():
    (adapter, judge), (pictures, _) = restoring(strength=1, trust=0), stripes(200, 0)
    pale = pictures.lerp(pictures.mean(1, keepdim=True), 0.7)
    adapter.step(pale)
    adapter.predict(pale)
    torch.testing.assert_close(judge.given[-1], pale, atol=0.01, rtol=0)


def test_a_correction_that_makes_the_model_less_sure_is_not_made():
    (adapter, judge), (pictures, _) = restoring(), stripes(72, 1)
    adapter.step(3 * pictures[:36])
    assert "less sure" in adapter.notices[0]
    judge.given.clear()
    adapter.step(3 * pictures[36:])
    assert [torch.equal(each, 3 * pictures[36:]) for each in judge.given] == [True]


def test_a_jump_to_another_drift_is_followed_within_a_batch():
    (adapter, _), (pictures, labels) = restoring(strength=1), stripes(400, 1)
    for batch in pictures[:360].split(36):
        adapter.step(3 * batch)
    adapter.step(0.3 * pictures[:36])
    assert (adapter.step(0.3 * pictures[360:]).argmax(1) == labels[360:]).all()


def test_the_default_restores_a_function_and_leaves_clean_pictures_alone():
    adapter, (pictures, labels) = Adapter.wrap(Judge(), source=stripes(200, 0)), stripes(108, 1)
    for batch in pictures.split(36):
        torch.testing.assert_close(adapter.step(batch), Judge()(batch))
    adapter.reset()
    answers = torch.cat([adapter.step(0.3 * batch) for batch in pictures.split(36)])[36:]
    assert (Judge()(0.3 * pictures).argmax(1) == 0).all()
    assert (answers.argmax(1) == labels[36:]).all()


class Colours(nn.Module):
    """Its first block is the picture itself, with the channels last."""

    def __init__(self):
        super().__init__()
        self.block, self.mix, self.fc = (
            nn.Linear(3, 3, bias=False),
            nn.Linear(3, 3),
            nn.Linear(3 * SIDE**2, 2),
        )
        nn.init.eye_(self.block.weight)
        self.mix.load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})

    def forward(self, pictures):
        return self.fc(self.mix(self.block(pictures.movedim(1, -1))).flatten(1))


@pytest.mark.parametrize("batch_size", [1, 200])
def test_channels_that_have_run_into_each_other_are_parted(batch_size):
    labels = torch.arange(200) % 2
    pictures = torch.randn(200, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    mixing = torch.tensor([[1.0, 0.6, 0.2], [0.6, 1.5, 0.0], [0.2, 0.0, 0.7]])
    mixed = torch.einsum("ij,njhw->nihw", mixing, pictures) + 2
    method = alone("covariances", blocks=["block"], most_tried=0)  # Its head is random.
    adapter = Adapter.wrap(Colours(), source=(pictures, labels), method=method)
    for batch in mixed.split(batch_size):
        adapter.step(batch)
    torch.testing.assert_close(adapter.features(mixed), pictures.movedim(1, -1).flatten(1), atol=0.15, rtol=0)


@pytest.mark.parametrize(("gain", "in_runs"), [(3, False), (1.3, True)])
def test_a_correction_that_blurs_the_answers_ends(gain, in_runs):
    """The classes have moved apart. Taking that back leaves less to tell them by."""
    labels, random = torch.arange(200) % 2, torch.Generator().manual_seed(0)
    noise, sides = torch.randn(200, 3, SIDE, SIDE, generator=random), (2.0 * labels - 1)[:, None, None, None]
    module = Colours()
    module.fc.load_state_dict(
        {"weight": torch.tensor([[-0.01], [0.01]]).expand(2, 768), "bias": torch.zeros(2)}
    )
    source, louder = (noise + 0.2 * sides, labels), gain * (noise + 0.2 * sides)
    louder = louder[labels.argsort()] if in_runs else louder
    tried, untried = (
        Adapter.wrap(module, source=source, method=alone("covariances", blocks=["block"], most_tried=most))
        for most in (256, 0)
    )
    for place, batch in enumerate(louder.split(40)):
        tried.step(batch), untried.step(batch)
        assert any("blurs the answers" in each for each in tried.notices) == (place == 0)
    torch.testing.assert_close(tried.features(louder), louder.movedim(1, -1).flatten(1))
    assert untried.features(louder).std() < 0.9 * louder.std()


def test_the_default_takes_pictures_of_many_channels():
    torch.manual_seed(0)
    pictures = torch.randn(120, 5, 8, 8)
    layers = [nn.Conv2d(5, 6, 3), nn.ReLU(), nn.Conv2d(6, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(96, 2)]
    adapter = Adapter.wrap(nn.Sequential(*layers), source=(pictures, torch.arange(120) % 2))
    answers = adapter.step(drifted := 3 * pictures + 2)
    assert adapter.health().alarm
    assert (answers - adapter.predict(drifted, adapted=False)).abs().max() > 0.01


def test_one_class_is_not_taken_for_a_drift():
    labels, random = torch.arange(200) % 2, torch.Generator().manual_seed(0)
    pictures = torch.randn(200, 3, SIDE, SIDE, generator=random) + (2.0 * labels - 1)[:, None, None, None]
    module = Colours()
    module.fc.load_state_dict(
        {"weight": torch.tensor([[-0.01], [0.01]]).expand(2, 768), "bias": torch.zeros(2)}
    )
    adapter = Adapter.wrap(module, source=(pictures, labels), method=alone("covariances", blocks=["block"]))
    for batch in pictures[labels == 1].split(20):
        assert adapter.step(batch).argmax(1).all()
    assert adapter.features(batch).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["spectrum", "covariances"])
def test_without_a_source_they_say_that_they_do_nothing(name):
    adapter = Adapter.wrap(module := Colours(), shape=(3, SIDE, SIDE), method=alone(name))
    torch.testing.assert_close(adapter.step(batch := stripes(8, 0)[0]), module(batch).softmax(1))
    assert "give `source`" in adapter.notices[0]


def test_a_class_that_the_source_lacks_gains_nothing_by_that():
    random = torch.Generator().manual_seed(0)
    labels, head = torch.arange(300) % 3, nn.Linear(300, 4, bias=False)
    head.weight.data = torch.randn(4, 300, generator=random) / 10
    vectors = 5 * head.weight.data[labels] + torch.randn(300, 300, generator=random) / 2
    method = alone("prototypes", head="correct", rehearse=True, cautious=False)
    adapter = Adapter.wrap(nn.Sequential(head), source=(vectors, labels), method=method)
    adapter.step(drifted := vectors + torch.randn(300, generator=random))
    change = adapter.predict(drifted).log() - adapter.predict(drifted, adapted=False).log()
    assert change.std(1).mean() > 0.05
    torch.testing.assert_close(change[:, 3], change[:, :3].mean(1), atol=1e-3, rtol=0)


@pytest.mark.slow
def test_an_onnx_file_has_both_corrections(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    adapter = Adapter.wrap(
        Colours(), source=stripes(200, 0), method={"memories": {"spectrum": {"strength": 1}}}
    )
    for batch in (drifted := 0.3 * stripes(108, 1)[0] + 0.5).split(36):
        adapter.step(batch)
    adapter.save_onnx(tmp_path / "m.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"input": drifted.numpy()})[0]
    np.testing.assert_allclose(found, adapter.predict(drifted), atol=1e-4)
    assert np.abs(found - adapter.predict(drifted, adapted=False).numpy()).max() > 0.01


@pytest.mark.parametrize(("confidence", "believed"), [(0.9, 1), (0.625, 0.5), (0.4, 0)])
def test_the_mix_of_unsure_answers_is_not_believed(plain_model, confidence, believed):
    plain_model.classes, plain_model.shares = 4, torch.full((4,), 0.25)
    pace = Pace(plain_model, PaceOptions())
    pace.observe(torch.tensor([confidence, *[(1 - confidence) / 3] * 3]).log().expand(50, 4))
    torch.testing.assert_close(pace.excess, believed * torch.tensor([0.75, -0.25, -0.25, -0.25]))


def test_errors_do_not_hide_that_classes_come_in_runs(plain_model):
    plain_model.classes, plain_model.shares = 1000, torch.full((1000,), 0.001)
    pace, random = Pace(plain_model, PaceOptions()), torch.Generator().manual_seed(0)
    errors = torch.randint(1000, (2000,), generator=random)
    pace.observe(torch.eye(1000)[torch.where(torch.rand(2000, generator=random) < 0.4, 7, errors)])
    assert pace.uneven == pytest.approx(0.4**2, abs=0.03)
    assert pace.uneven * pace.hidden_by_errors == pytest.approx(1, abs=0.15)
