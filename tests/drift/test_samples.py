"""The witness of pictures, signals and features."""

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch import nn

from ouda_core import Adapter
from ouda_core.drift.samples.looks import looks, spectrum
from ouda_core.drift.samples.witness import SampleWitness

SHAPES = {
    "normal": lambda values, _: values,
    "rectified": lambda values, _: (values - 1).clip(0),
    "tails": lambda values, random: values / np.sqrt(random.chisquare(4, (len(values), 1)) / 4),
    "unit length": lambda values, _: values / np.linalg.norm(values, axis=1, keepdims=True),
    "codes": lambda values, _: np.sign(values),
}


class Features:
    """Classes that are `apart` from each other, and eight hidden causes that all classes share."""

    def __init__(self, seed=0, classes=4, apart=1.0, shape="normal", width=256):
        self.random, self._shape = np.random.default_rng(seed), SHAPES[shape]
        self._means = apart * self.random.normal(size=(classes, width))
        self._causes = self.random.normal(size=(8, width)) / 3

    def draw(self, labels, cause=0.0):
        causes = self.random.normal(size=(len(labels), 8)) + cause * np.eye(8)[0]
        values = self._means[labels] + causes @ self._causes
        return self._shape(values + self.random.normal(size=values.shape), self.random).astype(np.float32)


def findings(witness, rows, size=20):
    record, found = {}, []
    for start in range(0, len(rows), size):
        found.append(witness.finding(record := witness.see(record, rows[start : start + size])))
    return found


@pytest.fixture
def rehearsed():
    features, labels = Features(), np.arange(600) % 4
    return features, labels, SampleWitness.rehearse(features.draw(labels), labels)


@settings(max_examples=15, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 999),
    classes=st.integers(2, 12),
    apart=st.sampled_from([0.1, 0.5, 2]),
    shape=st.sampled_from(list(SHAPES)),
    size=st.sampled_from([1, 36, 300]),
)
def test_features_of_the_source_in_any_shares_change_no_answer(seed, classes, apart, shape, size):
    features = Features(seed, classes, apart, shape)
    # The last class is rare in the source, and becomes common.
    taught = np.r_[np.arange(400) % (classes - 1), np.full(8, classes - 1)]
    torch.manual_seed(seed)
    adapter = Adapter.wrap(nn.Sequential(nn.Linear(256, classes)), source=(features.draw(taught), taught))
    mixed = features.random.choice(classes, 150, p=features.random.dirichlet(np.full(classes, 0.3)))
    rows = features.draw(np.r_[mixed, np.full(150, classes - 1)])
    served = torch.cat([adapter.step(batch) for batch in torch.from_numpy(rows).split(size)])
    torch.testing.assert_close(served, adapter.predict(rows, adapted=False))


@pytest.mark.parametrize("backbone", [{"train": "all"}, {"train": "bottleneck"}], ids=["tune", "track"])
def test_pictures_of_the_source_change_no_answer_and_blurred_ones_start_it(backbone):
    random = np.random.default_rng(0)
    patterns = random.uniform(60, 190, (4, 8, 8))

    def draw(labels):
        return (patterns[labels] + random.normal(0, 20, (len(labels), 8, 8))).clip(0, 255).astype(np.uint8)

    source = draw(labels := np.arange(200) % 4), labels
    adapter = Adapter.fit(
        {"source": source, "backbone": {"name": "cnn", "size": 8, "iterations": 20} | backbone}
    )
    for batch in np.split(draw(np.r_[labels[:60], labels[:120] % 2, 0 * labels[:60]]), 8):
        torch.testing.assert_close(adapter.step(batch), adapter.predict(batch, adapted=False))
    sharp = draw(labels[:40])
    adapter.step(sharp // 2 + np.roll(sharp, 1, 1) // 2)
    assert "so the model adapts" in adapter.notices[0]


def test_it_tells_the_classes_from_the_population_and_from_the_measuring(rehearsed):
    features, labels, witness = rehearsed
    streams = {
        None: features.draw(labels),
        "classes": features.draw(labels % 2),
        "population": features.draw(labels, cause=1.4),
        "measuring": features.draw(labels) + features.random.normal(0, 0.5, 256),
    }
    for cause, rows in streams.items():
        found = findings(witness, rows)
        assert found[-1].cause == cause
        assert {each.alarm for each in found[2:]} == {cause == "measuring"}


def test_the_alarm_starts_and_ends_soon_and_once(rehearsed):
    features, labels, witness = rehearsed
    rows = features.draw(np.tile(labels, 2))
    rows[400:600] += features.random.normal(size=256)
    start, end = 20 * np.flatnonzero(np.diff([each.alarm for each in findings(witness, rows)])) + 20
    assert 400 <= start < 460
    assert 600 <= end < 900


def test_a_still_scene_is_one_sample_and_no_drift(rehearsed):
    features, labels, witness = rehearsed
    frames = features.draw(labels[:1]) + features.random.normal(0, 0.01, (400, 256))
    assert not any(each.alarm for each in findings(witness, frames))


def test_the_order_of_the_source_does_not_matter_and_none_of_it_is_kept():
    features, labels = Features(), np.arange(100) % 4
    rows, order = features.draw(labels), features.random.permutation(100)
    witness, other = (SampleWitness.rehearse(rows[each], labels[each]) for each in (slice(None), order))
    for name, kept in SampleWitness.of_state(witness.state()).state().items():
        np.testing.assert_array_equal(kept, other.state()[name])
    distances = witness.groups.leave(witness.groups.points(rows))[1]
    assert distances.min() > np.median(distances) - 1


def test_too_few_different_samples_make_no_witness():
    assert SampleWitness.rehearse(np.tile(np.eye(19), (5, 1)), np.arange(95) % 19) is None


@pytest.mark.parametrize("shape", [(3, 12, 9), (1, 1, 7), (5, 40), (1, 4, 4, 4)])
@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e20])
def test_looks_are_finite_at_any_size_and_begin_with_the_spectrum(shape, size):
    samples = (size * np.random.default_rng(0).normal(size=(3, *shape))).astype(np.float32)
    found = looks(samples)
    assert np.isfinite(found).all()
    if size == 1:
        np.testing.assert_allclose(found[:, : spectrum(samples).shape[1]], spectrum(samples), atol=1e-3)
