"""What an adapter says of its stream without labels."""

import json
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import gaussian_filter
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

from ouda_core import Adapter

METHODS = ["auto", "source-only", "bn", "tent"]


@pytest.mark.parametrize("method", METHODS)
def test_a_shifted_column_raises_the_alarm_and_is_named(method, wrap, draw, feed):
    adapter = wrap(method)
    feed(adapter, draw(200, 1)[0])
    assert not adapter.health().alarm
    feed(adapter, draw(160, 2, shift=2 * np.eye(6)[4])[0])
    health = adapter.health()
    assert (health.samples, health.alarm, next(iter(health.columns))) == (360, True, "4")
    assert [name for name, drift in health.columns.items() if drift > 1] == ["4"]
    feed(adapter, draw(300, 3)[0])
    assert not adapter.health().alarm


def test_drift_depends_on_neither_the_method_nor_the_batches(wrap, draw, feed):
    rows, found = draw(120, 1, shift=1.0)[0], []
    for method, size in zip(METHODS, (1, 120, 30, 12), strict=True):
        feed(adapter := wrap(method), rows, size=size)
        found.append(adapter.health().drift)
    assert found == pytest.approx([found[0]] * 4)


@pytest.mark.parametrize("shares", [(1, 0, 0), (18, 1, 1), (0, 1, 1)])
def test_a_mix_of_classes_is_no_drift_but_a_shift_beyond_them_is(shares, wrap, draw):
    adapter = wrap("source-only")
    for batch in np.split(draw(600, 1, shares)[0], 30):
        adapter.step(batch)
        assert not adapter.health().alarm
    adapter.step(draw(200, 2, (1, 0, 0), shift=4 * np.eye(6)[0])[0])
    assert adapter.health().alarm


def test_a_change_of_spread_is_drift_and_a_few_fill_values_are_not(wrap, draw):
    rows = draw(200, 1)[0]
    (wider := wrap()).step(rows * [1, 1, 1, 1, 1, 3])
    rows[::50, 5] = -9999
    (spiked := wrap()).step(rows)
    assert (wider.health().alarm, spiked.health().alarm) == (True, False)


def test_seasons_that_the_source_has_are_no_drift_in_whatever_order_it_came(network, draw):
    def year(seed):
        rows, labels = draw(1200, seed)
        return rows + 3 * np.sin(np.arange(1200) / 1200 * 2 * np.pi)[:, None] * np.eye(6)[5], labels

    alarms = []
    for order in (np.arange(1200), np.random.default_rng(0).permutation(1200)):
        adapter = Adapter.wrap(network, source=tuple(each[order] for each in year(0)), method="source-only")
        alarms.append(
            any(adapter.step(batch).any() and adapter.health().alarm for batch in np.split(year(1)[0], 40))
        )
    assert alarms == [False, False]


@pytest.mark.parametrize("shape", [(3, 16, 16), (2, 64), (1, 8, 8, 8)])
def test_blur_raises_the_alarm_in_pictures_signals_and_volumes(shape):
    def samples(count, seed, blur=0.0):
        noise = np.random.default_rng(seed).normal(size=(count, *shape))
        smooth = gaussian_filter(noise, (0, 0, *[0.4 + blur] * (len(shape) - 1)))
        return (smooth / smooth.std()).astype(np.float32)

    module = nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 2))
    adapter = Adapter.wrap(module, source=(samples(200, 0), np.arange(200) % 2), method="source-only")
    adapter.step(samples(100, 1))
    assert not adapter.health().alarm
    adapter.step(samples(72, 2, blur=0.3))
    assert (adapter.health().alarm, adapter.health().columns) == (True, {})


def test_an_estimators_columns_have_their_names(draw):
    def frame(rows):
        return pd.DataFrame(rows, columns=list("abcdef"))

    rows, labels = draw(300, 0)
    adapter = Adapter.wrap(LogisticRegression().fit(frame(rows), labels), source=(frame(rows), labels))
    adapter.step(frame(draw(100, 1, shift=3 * np.eye(6)[3])[0])[list("fedcba")])
    assert next(iter(adapter.health().columns)) == "d"


@pytest.mark.parametrize("size", [1, 20])
def test_the_changed_share_is_close_to_the_true_one(size, wrap, draw, feed):
    adapter, rows = wrap(), draw(600, 1, shift=[4, 0, 0, 1, 1, 1])[0]
    changed = feed(adapter, rows, size=size) != adapter.predict(rows, adapted=False).argmax(1).numpy()
    assert changed.mean() > 0.3
    assert adapter.health().changed == pytest.approx(changed.mean(), abs=0.15 if size == 1 else 0.06)


def test_without_a_source_drift_is_unknown_until_one_is_given(network, draw, tmp_path):
    adapter = Adapter.wrap(network)
    adapter.step(draw(50, 1, shift=3.0)[0])
    health = adapter.health()
    assert (health.drift, health.alarm, health.samples) == (None, False, 50)
    assert "Give `source`" in health.notices[0]
    adapter.save(tmp_path / "m.ouda")
    loaded = Adapter.load(tmp_path / "m.ouda", module=network, source=draw(100, 0))
    loaded.step(draw(50, 2, shift=3.0)[0])
    assert (loaded.health().alarm, loaded.health().samples) == (True, 100)


def test_health_is_a_frozen_record_that_is_saved_and_reset(wrap, network, draw, feed, tmp_path, same):
    adapter = wrap()
    fresh = adapter.health()
    assert (fresh.samples, fresh.drift, fresh.changed, fresh.served_accuracy) == (0, 0, 0, None)
    feed(adapter, *draw(100, 1, shift=2.0))
    state, health = adapter.state_dict(), adapter.health()
    adapter.predict(torch.ones(3, 6))
    assert same(state, adapter.state_dict())
    assert json.loads(health.to_json())["labelled"] == 80
    with pytest.raises(FrozenInstanceError):
        health.alarm = False
    adapter.save(tmp_path / "m.ouda")
    assert Adapter.load(tmp_path / "m.ouda", module=network).health() == health
    other = Adapter.load(tmp_path / "m.ouda", module=network, method="bn")
    adapter.reset()
    assert adapter.health() == other.health() == fresh


def test_gaps_are_no_drift_even_row_by_row(draw):
    def with_gaps(count, seed, shift=0.0):
        rows, labels = draw(count, seed, shift=shift)
        rows[np.random.default_rng(seed).random(count) < 0.7, 4] = np.nan
        return rows, labels

    source = with_gaps(600, 0)
    pipeline = make_pipeline(SimpleImputer(), LogisticRegression()).fit(*source)
    adapter = Adapter.wrap(pipeline, source=source, method="source-only")
    assert not any(adapter.step(row[None]).any() and adapter.health().alarm for row in with_gaps(150, 1)[0])
    adapter.step(with_gaps(150, 2, shift=3 * np.eye(6)[4])[0])
    assert adapter.health().alarm
