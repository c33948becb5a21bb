"""Lists of dicts, and records that a queue delivers twice."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from ouda_core import Adapter, UserError

SHIFT = [9, 0, 0, 0, 0, 0]


def records(rows):
    return [dict(zip("abcdef", row, strict=True)) for row in rows.tolist()]


@pytest.fixture(scope="module", params=["network", "estimator"])
def adapter(request, draw, network):
    rows, labels = draw(300, 0)
    frame = pd.DataFrame(rows, columns=list("abcdef"))
    model = network if request.param == "network" else LogisticRegression().fit(frame, labels)
    return Adapter.wrap(model, source=(records(rows), labels))


def test_records_are_matched_by_name(adapter, draw):
    rows = draw(10, 1)[0]
    shuffled = [dict(reversed(each.items())) | {"sent": "today"} for each in records(rows)]
    torch.testing.assert_close(adapter.predict(shuffled), adapter.predict(rows))
    del shuffled[3]["b"]
    with pytest.raises(UserError, match="lacks the model's columns `b`"):
        adapter.predict(shuffled)


def test_fit_takes_records(draw):
    rows, labels = draw(60, 0)
    fitted = [
        Adapter.fit({"source": (each, labels)}, "backbone.iterations=5")
        for each in (records(rows), pd.DataFrame(records(rows)))
    ]
    assert fitted[0].predict(records(rows)).equal(fitted[1].predict(records(rows)))


def test_a_record_that_comes_twice_is_learnt_from_once(adapter, draw, same):
    stream = records(draw(120, 1, shift=SHIFT)[0])
    once, twice = adapter.fork(), adapter.fork()
    for start in range(0, 120, 30):
        ids = list(range(start, start + 30))
        expected = once.step([stream[each] for each in ids], ids=ids)
        # The end of the batch before comes again, and this one has its first record twice.
        again = [*range(max(0, start - 5), start), *ids, start]
        assert twice.step([stream[each] for each in again], ids=again)[-31:-1].equal(expected)
        assert "came before" in twice.notices[-1]
    assert once.health().alarm
    assert same(once.state_dict(), twice.state_dict())


def test_a_repeat_is_known_after_its_label_and_after_a_restart(adapter, draw, same):
    (rows, labels), first, second = draw(60, 1, shift=SHIFT), adapter.fork(), adapter.fork()
    first.step(rows, ids=range(60))
    first.learn(range(60), labels)
    second.load_state_dict(first.state_dict())
    assert second.step(rows, ids=range(60)).equal(first.predict(rows))
    assert same(first.state_dict(), second.state_dict())


def test_an_id_with_other_values_is_a_new_sample(adapter, draw):
    adapter = adapter.fork()
    for seed in (1, 2):
        adapter.step(draw(20, seed)[0], ids=range(20))
    assert adapter.health().samples == 40


def test_a_step_that_failed_delivered_nothing(adapter, draw, monkeypatch):
    adapter, rows = adapter.fork(), draw(20, 1)[0]
    with monkeypatch.context() as patch:
        patch.setattr("ouda_core.jobs.driver.Step", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            adapter.step(rows, ids=range(20))
    adapter.step(rows, ids=range(20))
    assert (adapter.notices, adapter.health().samples) == ([], 20)


@pytest.mark.parametrize("form", ["texts", "sparse"])
def test_repeats_among_rows_without_measurements(form):
    rows, model = ["good", "bad", "fine", "poor"], make_pipeline(CountVectorizer(), LogisticRegression())
    if form == "sparse":
        rows, model = csr_matrix(np.eye(4)), LogisticRegression()
    adapter = Adapter.wrap(model.fit(rows, [1, 0, 1, 0]))
    adapter.step(rows[:2], ids=[0, 1])
    answers = adapter.step(rows[1:], ids=[1, 0, 2])
    np.testing.assert_allclose(answers, model.predict_proba(rows[1:]), atol=1e-6)
    assert adapter.health().samples == 4
