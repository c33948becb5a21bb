"""The default on tables: what it corrects, what it leaves alone, and what `health` says of it."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ouda_core import Adapter
from ouda_core.drift.table.witness import TableWitness

NAMES = ["telling", "a", "b", "age", "positive", "mostly zero"]


def draw(count, seed, shares=None):
    random = np.random.default_rng(seed)
    labels = random.choice(3, count, p=shares)
    shared = random.normal(size=(count, 1))
    values = np.array([[0, 0, 0], [3, 1, -1], [6, -1, 1]])[labels] + 20 + 0.8 * shared
    values += 0.6 * random.normal(size=values.shape)
    events = np.where(random.random(count) < 0.1 + 0.2 * labels, random.lognormal(3, 1, count), 0)
    others = random.normal(50, 10, count), random.lognormal(labels, 1), events
    return pd.DataFrame(np.column_stack([values, *others]), columns=NAMES), labels


class Spy:
    """A pipeline that keeps the rows which it is first given in each step."""

    def __init__(self, rows, labels):
        self.pipeline = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()).fit(
            rows, labels
        )
        self.classes_, self.given = self.pipeline.classes_, []

    def predict_proba(self, rows):
        self.given.append(rows)
        return self.pipeline.predict_proba(rows)


def wrap(rows, labels, **options):
    spy = Spy(rows, labels)
    return Adapter.wrap(spy, source=(rows, labels), **options), spy


def received(adapter, spy, rows, size=50):
    """The rows as the pipeline got them."""
    found = []
    for start in range(0, len(rows), size):
        spy.given.clear()
        adapter.step(rows[start : start + size])
        found.append(spy.given[0].to_numpy())
    return pd.DataFrame(np.vstack(found), columns=rows.columns)


def shifted(rows, by=6):
    return rows.assign(telling=rows["telling"] + by)


@pytest.fixture
def table():
    return wrap(*draw(1200, 0))


@pytest.mark.parametrize(("size", "shares"), [(1, None), (50, None), (400, None), (50, (0.05, 0.05, 0.9))])
def test_a_column_that_reads_too_high_is_put_back_and_no_other_is_touched(table, size, shares):
    rows = draw(400, 1, shares)[0]
    got = received(*table, shifted(rows), size)
    assert (got["telling"] - rows["telling"])[200:].abs().mean() < 0.4
    assert got[NAMES[1:]].equals(rows[NAMES[1:]])
    health = table[0].health()
    assert (health.alarm, health.cause, next(iter(health.columns))) == (True, "measuring", "telling")


@pytest.mark.parametrize("shares", [None, (0.05, 0.05, 0.9)])
def test_new_units_in_every_column_are_undone_within_what_the_model_knows(table, shares):
    source, (rows, labels) = draw(1200, 0)[0], draw(600, 1, shares)
    got, pipeline = received(*table, rows * [2, 0.5, 1.5, 3, 10, 10])[200:], table[1].pipeline
    assert pipeline.score(got, labels[200:]) > pipeline.score(rows[200:], labels[200:]) - 0.05
    assert (got["mostly zero"][rows["mostly zero"][200:] == 0] == 0).all()
    assert got["positive"].min() > 0.99 * source["positive"].min()


def test_health_tells_new_shares_from_a_new_population(table):
    adapter, many = table[0], draw(2000, 2)[0]
    streams = {
        None: many[:300],
        "classes": draw(300, 1, (0.05, 0.05, 0.9))[0],
        "population": many[many["age"] > 57],
    }
    for cause, rows in streams.items():
        adapter.reset()
        assert np.array_equal(received(*table, rows), rows)
        assert (adapter.health().cause, adapter.health().alarm) == (cause, False)


@pytest.mark.parametrize("value", [np.nan, -999, 0, 23.4])
def test_an_empty_or_stuck_column_sounds_the_alarm_and_leaves_nothing_behind(table, value):
    rows = draw(700, 1)[0]
    dead = rows[:200].assign(telling=value)
    assert np.array_equal(received(*table, dead)["telling"], dead["telling"], equal_nan=True)
    health = table[0].health()
    assert (health.alarm, next(iter(health.columns))) == (True, "telling")
    assert np.array_equal(received(*table, rows[200:])[50:], rows[250:])
    assert not table[0].health().alarm


def test_only_the_rows_of_a_drift_are_corrected(table):
    rows = draw(1500, 1)[0]
    stream = pd.concat([rows[:700], shifted(rows[700:1000]), rows[1000:]])
    error = (received(*table, stream, 500)["telling"] - rows["telling"]).abs()
    assert not error[:650].any()
    assert error[750:1000].mean() < 1
    assert not error[1000:].any()


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_counter_is_held_and_named_and_sounds_no_alarm(shuffled):
    rows, labels = draw(1200, 0)
    order = np.random.default_rng(0).permutation(1200) if shuffled else np.arange(1200)
    adapter, spy = wrap(rows.assign(number=np.arange(1200.0)).iloc[order], labels[order])
    stream = draw(500, 1)[0].assign(number=np.arange(1200.0, 1700))
    adapter.step(stream[:50])
    assert any("`number`" in each for each in adapter.notices)
    assert np.array_equal(received(adapter, spy, stream[50:]), stream[50:].assign(number=1199))
    assert not adapter.health().alarm
    assert any("counters" in each and "number" in each for each in adapter.rehearsal) != shuffled


def test_mixed_corrects_in_full_what_the_default_corrects_in_part():
    source = draw(1200, 0)
    rows = source[0].apply(lambda column: np.random.default_rng(len(column.name)).permutation(column))[:600]
    rows["telling"] = np.random.default_rng(0).permutation(rows["telling"]) + 0.8
    rows["a"] = 40 - rows["b"]  # No map of single columns gives these rows the source's correlations.
    moves = [
        (received(*wrap(*source, method=each), rows) - rows).abs().sum().sum() for each in ("auto", "mixed")
    ]
    assert 0 < moves[0] < 0.8 * moves[1]


def test_the_witness_does_not_depend_on_the_order_of_the_source_and_keeps_no_row():
    rows, labels = draw(600, 0)
    rows, labels[0] = rows.to_numpy(np.float32), 3
    witness, other = (
        TableWitness.rehearse(rows[each], labels[each]) for each in (slice(None), labels.argsort())
    )
    stream = rows[1:201] + np.float32([6, 0, 0, 0, 0, 0])
    record = witness.see({}, stream)
    assert witness.finding(record).drift == other.finding(other.see({}, stream)).drift > 1
    assert (
        witness.mixes.counts.tolist() == np.bincount(np.r_[labels[1:], np.bincount(labels).argmax()]).tolist()
    )
    for kept in (*witness.state().values(), *record.values()):
        if kept.shape[-1:] == (6,):
            assert not (kept.reshape(-1, 1, 6) == np.vstack([rows, stream])).all(2).any()


@pytest.mark.slow
def test_a_saved_and_an_exported_model_correct_as_the_live_one_does(tmp_path):
    (rows, labels), stream = draw(600, 0), shifted(draw(300, 1)[0]).assign(number=np.arange(600.0, 900))
    adapter = Adapter.fit({"source": (rows.assign(number=np.arange(600.0)), labels)}, "backbone.iterations=5")
    adapter.step(stream[:200])
    adapter.save(tmp_path / "model.ouda")
    adapter.save_onnx(tmp_path / "model.onnx")
    expected = adapter.predict(stream)
    assert not torch.allclose(expected, adapter.predict(stream, adapted=False), atol=0.1)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert np.allclose(session.run(None, {"input": stream.to_numpy(np.float32)})[0], expected, atol=1e-4)
    assert torch.equal(Adapter.load(tmp_path / "model.ouda").step(stream[200:]), adapter.step(stream[200:]))


def test_a_very_large_batch_is_corrected_from_where_its_drift_begins():
    source, (rows, labels) = draw(1000, 0), draw(20_000, 1)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(*source)
    rows.loc[8000:, "telling"] += 4
    answers, alone = Adapter.wrap(model, source=source).step(rows).argmax(1).numpy(), model.predict(rows)
    assert (answers[:7800] == alone[:7800]).all()
    assert (answers == labels)[8200:12_000].mean() > 0.9
    assert (alone == labels)[8200:12_000].mean() < 0.7


def test_rows_of_an_unknown_class_sound_the_alarm_and_hardly_move_the_others(table):
    (adapter, spy), rows = table, draw(900, 1)[0]
    strangers = np.random.default_rng(2).random(900) < 0.3
    rows.loc[strangers, ["telling", "a"]] += np.array([9, -6])
    moves = (received(adapter, spy, rows) - rows)[~strangers].abs().mean()
    assert moves.max() < 0.25  # A class's own deviation is 1.
    assert adapter.health().alarm


def test_a_drift_that_begins_in_a_run_does_not_spread_its_first_classes_over_all():
    def drawn(labels, seed):
        centres = np.random.default_rng(0).normal(0, 2, (7, 16))
        return centres[labels] + np.random.default_rng(seed).normal(size=(len(labels), 16))

    source = drawn(labels := np.arange(1400) % 7, 1)
    adapter = Adapter.wrap(LogisticRegression().fit(source, labels), source=(source, labels))
    for seed in range(20):
        random = np.random.default_rng(seed)
        truth = random.permutation(7)[:2].repeat(18)
        adapter.reset()
        rows = drawn(truth, seed + 2) + random.normal(0, 1.2, 16)
        alone, served = (each.argmax(1).numpy() for each in (adapter.predict(rows), adapter.step(rows)))
        assert np.sum(served == truth) >= np.sum(alone == truth) - 1, seed
