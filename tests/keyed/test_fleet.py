"""A fleet answers each key as that key's own fork would."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ouda_core import Adapter, Fleet, UserError
from ouda_core.serving.session import Session

KEYS = ["door", "../yard", "7", "a/b\0", "\ud800", "drifts"]


def readings(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    return 2 * np.eye(3, 4)[labels] + random.normal(size=(count, 4)), labels


@pytest.fixture(scope="module")
def logistic():
    return LogisticRegression().fit(*readings(400, 0))


@pytest.fixture(scope="module")
def table(logistic):
    return Adapter.wrap(logistic, source=readings(400, 0))


def log(batches, size=30, seed=1):
    """The last key drifts, and a sensor of the first gives a fill value in the third batch."""
    random = np.random.default_rng(seed)
    for number in range(batches):
        rows, labels = readings(size, 100 * seed + number)
        keys = np.array(KEYS, object)[random.integers(len(KEYS), size=size)]
        rows[keys == "drifts", 0] += 6
        rows[(keys == "door") & (number == 2), 1] = -999
        yield rows, keys.tolist(), labels


def by_forks(adapter, forks, batch, keys):
    answers = torch.empty(len(keys), len(adapter.classes))
    for key in dict.fromkeys(keys):
        rows = [row for row, each in enumerate(keys) if each == key]
        own = batch.iloc[rows] if hasattr(batch, "iloc") else [batch[row] for row in rows]
        answers[rows] = forks.setdefault(key, adapter.fork()).step(own)
    return answers


def assert_alike(fleet, forks):
    assert fleet.keys == list(forks)
    for key, fork in forks.items():
        # A fork compares only some of its answers with the source model's, and judges only some lone rows.
        states = (
            each.state_dict() | {"changes.recent": 0, "unknown.recent": 0}
            for each in (fleet.adapter(key), fork)
        )
        torch.testing.assert_close(*states, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("in_memory", [2, 100])
def test_each_key_of_a_table_is_a_fork(table, in_memory):
    fleet, forks = Fleet(table, max_in_memory=in_memory), {}
    for batch, keys, _ in log(8):
        torch.testing.assert_close(fleet.step(batch, keys), by_forks(table, forks, batch, keys))
        assert len(fleet._shelf._held) <= in_memory
    assert_alike(fleet, forks)
    health = fleet.health(worst=2)
    assert (health.keys, health.samples, len(health.worst)) == (6, 240, 2)
    assert health.alarms == sum(each.health().alarm for each in forks.values())
    assert health.worst["drifts"].changed > 0
    assert fleet.adapter(7).health().unknown_share == pytest.approx(
        forks["7"].health().unknown_share, abs=0.02
    )
    assert json.loads(health.to_json())["worst"]["drifts"]["alarm"]
    assert table.health().samples == 0


def test_a_key_s_own_mix_of_classes_is_not_shared(logistic):
    method = {"name": "track", "memories": {"feedback": {"prior": True}}}
    fleet, forks = Fleet(adapter := Adapter.wrap(logistic, source=readings(400, 0), method=method)), {}
    for seed in (1, 2):
        batch, labels = readings(150, seed)
        answers = fleet.step(batch, keys := list(map(str, labels)))
        torch.testing.assert_close(answers, by_forks(adapter, forks, batch, keys))
    assert (answers - adapter.predict(batch)).abs().max() > 0.1


def test_calm_keys_take_one_step_together(table, monkeypatch):
    monkeypatch.setattr(Session, "step", None)
    rows = np.tile(readings(400, 0)[0].mean(0), (50, 1))
    torch.testing.assert_close(Fleet(table).step(rows, range(50)), table.predict(rows))


def test_a_frame_with_text_and_a_clock():
    def frame(count, seed):
        rows, labels = readings(count, seed)
        extra = {"time": 1000.0 * seed + np.arange(count), "site": np.array(["x", "y"])[labels % 2]}
        return pd.DataFrame(rows, columns=list("abcd"), index=np.arange(count)[::-1]).assign(**extra), labels

    coder = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(coder, LogisticRegression(solver="newton-cholesky")).fit(*frame(200, 0))
    fleet, forks = Fleet(adapter := Adapter.wrap(model, source=frame(200, 0))), {}
    for seed in (1, 2, 3):
        batch, keys = frame(9, seed)[0], list("pqr" * 3 if seed < 3 else "pqs" * 3)
        torch.testing.assert_close(fleet.step(batch, pd.Series(keys)), by_forks(adapter, forks, batch, keys))
    assert any(each.startswith("`s`: clocks") for each in fleet.notices)
    assert_alike(fleet, forks)


@pytest.mark.parametrize(("method", "images"), [("sdaup", False), ("track", True)])
def test_each_key_of_a_network_is_a_fork(fit, target, frames, made, method, images):
    adapter = fit(method, images=images)
    samples = [*sorted((made / "day").rglob("*.png"))[::2], *frames] if images else target
    fleet, forks = Fleet(adapter, max_in_memory=1), {}
    for start in (0, 12, 21):
        batch, keys = samples[start : start + 12], list("aab" * 4)
        torch.testing.assert_close(fleet.step(batch, keys), by_forks(adapter, forks, batch, keys))
    assert_alike(fleet, forks)


def test_a_saved_fleet_goes_on_exactly(table, logistic, tmp_path):
    fleet, batches, file = Fleet(table, max_in_memory=3), list(log(6)), tmp_path / "fleet.ouda"
    fleet.save(file)
    assert Fleet.load(file, module=logistic).keys == []
    for batch, keys, _ in batches[:4]:
        fleet.step(batch, keys)
    fleet.save(file)
    loaded = Fleet.load(file, module=logistic)
    assert (loaded.keys, loaded.health()) == (fleet.keys, fleet.health())
    assert all(loaded.step(batch, keys).equal(fleet.step(batch, keys)) for batch, keys, _ in batches[4:])
    assert list(tmp_path.iterdir()) == [file]
    with pytest.raises(UserError, match="exists"):
        loaded.save(file)
    with pytest.raises(UserError, match="holds a fleet"):
        Adapter.load(file, module=logistic)
    with pytest.raises(UserError, match="go on with their own"):
        Fleet.load(file, module=logistic, method="mixed")
    with pytest.raises(TypeError, match="use `save`"):
        pickle.dumps(fleet)


def test_labels_reach_their_own_key_alone(table):
    fleet, fork, (batch, labels) = Fleet(table, max_in_memory=0), table.fork(), readings(20, 3)
    fleet.step(batch, ["a", "b"] * 10, ids=np.arange(20) // 2)
    fleet.step(batch[:4], ["a", "b"] * 2, ids=[0, 0, 1, 1])
    assert fleet.health().samples == 20, "a record that comes again counts once"
    fork.step(batch[::2], ids=range(10))
    notices = fleet.learn(range(11), [*labels[::2], 0], ["a"] * 10 + ["c"])
    fork.learn(range(10), labels[::2])
    assert notices == ["`c`: this key has had no step"]
    assert [fleet.adapter(key).health().labelled for key in fleet.keys] == [10, 0]
    torch.testing.assert_close(fleet.step(batch, ["a"] * 20), fork.step(batch))


def test_a_failed_step_changes_no_key(logistic, same):
    class Fragile:
        classes_ = logistic.classes_

        def predict_proba(self, rows):
            if (rows == 0.125).any():
                raise KeyboardInterrupt
            return logistic.predict_proba(rows)

    fleet, batch = Fleet(Adapter.wrap(Fragile(), source=readings(100, 0))), readings(6, 1)[0]
    fleet.step(batch, list("ababab"), ids=range(6))
    before = fleet.adapter("a").state_dict()
    batch[-1, 0] = 0.125
    with pytest.raises(KeyboardInterrupt):
        fleet.step(batch, list("ababcd"), ids=range(6, 12))
    assert fleet.keys == ["a", "b"]
    assert same(fleet.adapter("a").state_dict(), before)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["a"], "2 samples came with 1"),
        ("ab", "one for each sample"),
        (["a", None], "keys: one is missing"),
        ([1.0, np.nan], "keys: one is missing"),
        (["a", ""], "sample 1 is empty"),
    ],
)
def test_bad_keys_are_refused(table, keys, cause):
    with pytest.raises(UserError, match=cause):
        Fleet(table).step(readings(2, 1)[0], keys)


def test_a_number_and_its_text_are_one_key(table):
    (fleet := Fleet(table)).step(readings(3, 1)[0], [7, 7.0, "7"])
    assert fleet.step(np.empty((0, 4)), []).shape == (0, 3)
    assert fleet.adapter(7).health().samples == 3
    with pytest.raises(UserError, match="no key `8`"):
        fleet.adapter(8)
