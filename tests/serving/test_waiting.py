"""A method with `when: drift` is the fitted model outside a drift."""

import numpy as np
import pytest

from ouda_core import Adapter

TENT = {"name": "tent", "when": "drift"}
SHIFT = [4, 0, 0, 3, 3, 3]


def is_as_fitted(adapter, rows):
    return adapter.predict(rows).equal(adapter.predict(rows, adapted=False))


@pytest.mark.parametrize("method", [TENT, {"memories": ["prototypes"], "when": "drift", "source_free": True}])
def test_a_new_mix_of_classes_is_answered_as_fitted(wrap, draw, method):
    adapter, rows = wrap(method), draw(400, 1, shares=(8, 1, 1))[0]
    for batch in np.split(rows, 10):
        assert adapter.step(batch).allclose(adapter.predict(batch, adapted=False), atol=1e-6)
        assert not adapter.notices
    assert is_as_fitted(adapter, rows)


def test_nothing_learnt_from_a_drift_outlasts_it(wrap, draw):
    adapter, told = wrap(TENT), []
    for rows, ends_as_fitted in ((draw(200, 1, shift=SHIFT)[0], False), (draw(800, 2)[0], True)):
        for batch in np.split(rows, len(rows) // 40):
            adapter.step(batch)
            told += adapter.notices
        assert is_as_fitted(adapter, rows) == ends_as_fitted != adapter.health().alarm
    assert ["so the model adapts" in each for each in told] == [True, False]


@pytest.mark.parametrize("shift", [0, SHIFT])
def test_a_saved_or_forked_model_waits_or_adapts_as_the_original(wrap, draw, feed, network, tmp_path, shift):
    adapter, rows = wrap(TENT), draw(240, 1, shift=shift)[0]
    feed(adapter, rows[:200])
    adapter.save(tmp_path / "model.ouda")
    twins = [adapter.fork(), Adapter.load(tmp_path / "model.ouda", module=network)]
    expected = adapter.step(rows[200:])
    for twin in twins:
        assert twin.step(rows[200:]).equal(expected)
        assert twin.notices == adapter.notices == []


def test_late_labels_are_kept_when_a_drift_ends(wrap, draw, feed):
    adapter = wrap({"memories": ["feedback"], "when": "drift", "source_free": True})
    rows, labels = draw(200, 1, shift=SHIFT)
    feed(adapter, rows, labels)
    assert adapter.health().alarm
    feed(adapter, draw(800, 2)[0])
    assert not adapter.health().alarm
    assert not is_as_fitted(adapter, rows)


def test_a_method_that_cannot_hear_an_alarm_says_so(network):
    assert any("will not adapt" in each for each in Adapter.wrap(network, method=TENT).notices)
