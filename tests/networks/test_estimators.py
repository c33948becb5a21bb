"""Any classifier with `predict_proba`."""

import json
import pickle
from importlib.metadata import version

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from packaging.version import Version
from safetensors import safe_open
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from ouda_core import Adapter, UserError

pytestmark = pytest.mark.usefixtures("cli")  # For its folder.

MEASURED = ["a", "b", "c"]


def readings(count, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % 3
    return 3 * np.eye(3)[labels] + random.normal(size=(count, 3)) + shift, np.array([7, 2, 5])[labels]


def records(count, shift=0.0, seed=0):
    """Every kind of column. Under a shift the codes' shares change too."""
    values, labels = readings(count, shift, seed)
    random = np.random.default_rng(seed)
    values[random.random(count) < 0.1, 0] = np.nan
    frame = pd.DataFrame(values, columns=MEASURED).assign(
        id=np.arange(count) + 10_000 * seed,
        shop=random.integers(20 if shift else 0, 30, count),
        depot=random.integers(120 if shift else 100, 130, count).astype(float),
        rank=random.integers(3 if shift else 0, 5, count),
        flag=random.random(count) < 0.3 + shift / 10,
        town=random.choice(["Ulm", "Pau"], count),
        note=random.choice(["all well", "very late"], count),
    )
    return frame, pd.Series(labels).map({7: "low", 2: "mid", 5: "high"})


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def mixed_pipeline():
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), MEASURED),
        (OneHotEncoder(), ["shop", "town"]),
        (make_pipeline(SimpleImputer(), OneHotEncoder()), ["depot"]),
        ("passthrough", ["rank", "flag"]),
        (CountVectorizer(), "note"),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=500))


def watched(estimator):
    """Keeps the last rows that it was given."""
    answer = estimator.predict_proba
    estimator.predict_proba = lambda rows: (setattr(estimator, "seen", rows), answer(rows))[1]
    return estimator


def accuracy(adapter, rows, labels, size=36):
    answers = torch.cat([adapter.step(rows[start : start + size]) for start in range(0, len(rows), size)])
    return np.mean(np.array(adapter.classes)[answers.argmax(1)] == np.asarray(labels).astype(str))


@pytest.mark.parametrize("with_source", [False, True])
@pytest.mark.parametrize(
    "make", [logistic, lambda: RandomForestClassifier(5), lambda: GridSearchCV(logistic(), {}, cv=2)]
)
def test_unadapted_it_gives_its_own_probabilities(make, with_source):
    source, rows = readings(90), readings(40, 4, 1)[0]
    estimator = make().fit(*source)
    adapter = Adapter.wrap(estimator, source=source if with_source else None)
    assert adapter.classes == ("2", "5", "7")
    assert ("Without `source`" in "".join(adapter.notices)) != with_source
    expected = estimator.predict_proba(rows)
    np.testing.assert_allclose(adapter.predict(rows), expected, rtol=1e-5)
    adapter.step(rows)
    np.testing.assert_allclose(adapter.predict(rows.tolist(), adapted=False), expected, rtol=1e-5)


def test_no_value_is_rounded_to_float32():
    rows, labels = 1e9 + np.arange(40.0)[:, None], np.arange(40) // 2 % 2
    estimator = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(rows, labels)
    assert Adapter.wrap(estimator, source=(rows, labels)).step(rows).argmax(1).tolist() == labels.tolist()


@pytest.mark.parametrize("size", [1, 36])
@pytest.mark.parametrize("make", [logistic, lambda: RandomForestClassifier(5, random_state=0)])
def test_the_default_undoes_a_shift_of_the_columns(make, size):
    source, target = readings(300), readings(216, [6, 0, 0], 1)
    estimator = make().fit(*source)
    assert estimator.score(*target) < 0.7
    assert accuracy(Adapter.wrap(estimator, source=source), *target, size) > 0.85


def test_a_wide_table_is_corrected_at_its_columns_too():
    rows, labels = np.tile(readings(90)[0], 100), readings(90)[1]
    adapter = Adapter.wrap(estimator := watched(logistic().fit(rows, labels)), source=(rows, labels))
    for _ in range(2):
        adapter.step(rows + 50)
    assert abs(estimator.seen.mean() - rows.mean()) < 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pytest.param(
            lambda frame: pl.DataFrame(frame.to_dict("list")),
            marks=pytest.mark.skipif(
                Version(version("scikit-learn")) < Version("1.8"),
                reason="scikit-learn itself cannot fit this pipeline on a polars frame",
            ),
        ),
    ],
)
def test_text_codes_and_gaps_reach_the_pipeline_as_they_are(convert):
    (source, labels), (target, truth) = records(300), records(216, 4, 1)
    pipeline = watched(mixed_pipeline().fit(convert(source), labels))
    adapter = Adapter.wrap(pipeline, source=(convert(source), labels))
    assert "`id`, `shop`, `depot`, `rank`, `flag`, `town`, `note`" in adapter.notices[0]
    before = target.copy()
    assert accuracy(adapter, convert(target[target.columns[::-1]].assign(extra=1)), truth) > 0.85
    adapter.predict(convert(target))
    seen = pd.DataFrame({name: pipeline.seen[name].to_list() for name in target})
    pd.testing.assert_frame_equal(seen.drop(columns=MEASURED), target.drop(columns=MEASURED))
    pd.testing.assert_frame_equal(seen.isna(), target.isna())
    assert (seen[MEASURED].mean() - source[MEASURED].mean()).abs().max() < 0.4
    assert target.equals(before)
    expected = adapter.predict(convert(target))
    assert torch.equal(adapter.predict(convert(target.drop(columns="id"))), expected)
    assert torch.allclose(adapter.predict(target.to_numpy()), expected)
    assert torch.allclose(adapter.predict(convert(target[:1])), expected[:1], atol=1e-6)


def test_categories_of_gradient_boosting_stay_in_an_array():
    source, target = (each[0][[*MEASURED, "shop"]].to_numpy() for each in (records(300), records(216, 4, 1)))
    labels = records(300)[1]
    booster = watched(
        HistGradientBoostingClassifier(max_iter=2, categorical_features=[3]).fit(source, labels)
    )
    adapter = Adapter.wrap(booster, source=(source, labels))
    for _ in range(2):
        adapter.step(target)
    assert np.array_equal(booster.seen[:, 3], target[:, 3])
    assert abs(booster.seen[:, 1].mean() - source[:, 1].mean()) < 0.4


def test_a_pipeline_of_texts_takes_a_list():
    texts, labels = ["good film", "bad film", "good play", "bad play"], [True, False, True, False]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    adapter = Adapter.wrap(pipeline, source=(texts, labels), classes=["no", "yes"])
    np.testing.assert_allclose(adapter.step(texts), pipeline.predict_proba(texts), rtol=1e-5)
    assert adapter.step([]).shape == (0, 2)


def test_it_is_saved_without_the_estimator_and_goes_on_with_it(cli, made):
    (source, labels), target = records(300), records(72, 4, 1)[0]
    adapter = Adapter.wrap(pipeline := mixed_pipeline().fit(source, labels), source=(source, labels))
    adapter.step(target)
    adapter.save("a.ouda")
    assert json.loads(safe_open("a.ouda", "np").metadata()["ouda"])["format"] == 3
    assert torch.equal(Adapter.load("a.ouda", module=pipeline).step(target), adapter.step(target))
    other = Adapter.load("a.ouda", module=pipeline, method="mixed", source=(source, labels))
    assert not torch.allclose(other.step(target), other.predict(target, adapted=False), atol=0.1)
    assert "module=estimator" in cli("adapt", "a.ouda", made / "target.npz", "--out", "a.csv", status=2).err
    for wrong in (logistic().fit(*readings(30)), logistic().fit(readings(300)[0], labels)):
        with pytest.raises(UserError, match="the estimator that was wrapped"):
            Adapter.load("a.ouda", module=wrong)
    with pytest.raises(UserError, match="no weights to export"):
        adapter.export()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "tent"}, "`tent` needs gradients.*use `auto`, .*`t3a`"),
        ({"method": "bn"}, "`bn` needs batch norm"),
        ({"head": "fc"}, "head: it is for a `torch.nn.Module`"),
        ({"classes": ["a", "b"]}, "give 3 names"),
        ({"source": readings(30)[0]}, "needs its labels"),
        ({"source": (readings(30)[0], np.zeros(29))}, "30 samples and 29 labels"),
        ({"source": (readings(30)[0], np.arange(30) % 3)}, "label 0 is unknown.*`2`, `5`, `7`"),
        ({"source": (readings(30)[0], [None, *[2] * 29])}, "a label is missing"),
        ({"module": logistic()}, "fit it first"),
        ({"module": logistic(), "source": readings(30)}, "NotFittedError"),
        ({"module": LinearSVC()}, "CalibratedClassifierCV"),
        ({"module": make_pipeline(StandardScaler(), LinearRegression())}, "does regression"),
        ({"leave_alone": ["a"]}, "no column 'a'. Give a position from 0 to 2"),
        ({"leave_alone": [3]}, "no column 3"),
        ({"leave_alone": [True, False, True]}, "no column True"),
        ({"module": DecisionTreeClassifier().fit(np.eye(2), np.eye(2))}, "several outputs"),
    ],
)
def test_what_cannot_be_wrapped_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        Adapter.wrap(**{"module": logistic().fit(*readings(30))} | arguments)


def test_a_bad_batch_is_refused_and_changes_nothing(same):
    rows, labels = readings(90)
    frame = pd.DataFrame(rows, columns=MEASURED)
    adapter = Adapter.wrap(logistic().fit(frame, labels), source=(frame, labels))
    before = adapter.state_dict()
    for batch, message in [
        (frame.assign(a=np.nan), "contains NaN"),
        (frame.assign(b="x"), "column `b` must hold numbers"),
        (frame.rename(columns={"c": "d"}), "lacks the model's columns `c`. It has `d`"),
        (rows[0], "N × 3"),
        ("text", "must be a frame"),
    ]:
        with pytest.raises(UserError, match=message):
            adapter.step(batch)
    assert same(adapter.state_dict(), before)


@pytest.mark.parametrize("frame", [False, True])
def test_an_imputers_mark_for_a_gap_stays_and_is_no_measurement(frame):
    (source, labels), target = readings(300), readings(216, 4, 1)[0]
    source[::3, 0] = target[::2, 0] = -999.9
    source, target = (each.astype(np.float32) for each in (source, target))
    if frame:
        source, target = (pd.DataFrame(each, columns=MEASURED) for each in (source, target))
    pipeline = watched(make_pipeline(SimpleImputer(missing_values=-999.9), logistic()).fit(source, labels))
    adapter = Adapter.wrap(pipeline, source=(source, labels))
    for _ in range(3):
        adapter.step(target)
    adapter.predict(target)
    seen = np.asarray(pipeline.seen)[:, 0]
    assert (seen[::2] == np.float32(-999.9)).all()
    assert seen[1::2].mean() == pytest.approx(1, abs=0.6)
    assert np.isin(
        pipeline[0].transform(pipeline.seen)[::2, 0], pipeline[0].statistics_[0].astype("f4")
    ).all()


@pytest.mark.parametrize("named", ["b", ["b"], [1], [-2], pd.Index(["b"])])
def test_a_named_column_is_left_alone(named):
    (source, labels), target = readings(300), pd.DataFrame(readings(216, 4, 1)[0], columns=MEASURED)
    source = pd.DataFrame(source, columns=MEASURED)
    estimator = watched(logistic().fit(source, labels))
    adapter = Adapter.wrap(estimator, source=(source, labels), leave_alone=named)
    assert adapter.notices[0].endswith(": `b`.")
    for _ in range(3):
        adapter.step(target)
    adapter.predict(target)
    assert estimator.seen["b"].equals(target["b"])
    assert estimator.seen["a"].mean() == pytest.approx(1, abs=0.5)


def test_a_networks_named_column_is_left_alone_after_loading_too():
    source, target = readings(300)[0], readings(216, 4, 1)[0]
    network = torch.nn.Sequential(torch.nn.Linear(3, 3, bias=False))
    torch.nn.init.eye_(network[0].weight)
    wrap = {"source": (source, source.argmax(1)), "method": {"memories": ["moments"], "source_free": True}}
    Adapter.wrap(network, leave_alone=[1], **wrap).save("a.ouda")
    adapter = Adapter.load("a.ouda", module=network)
    for _ in range(3):
        adapter.step(target)
    logits = adapter.predict(target).log().mean(0)
    assert (logits - logits[0]).tolist() == pytest.approx([0, 4, 0], abs=1)
    assert set(adapter.health().columns) == {"0", "2"}
    assert Adapter.wrap(network, leave_alone=range(3), **wrap).step(target).shape == (216, 3)


@pytest.mark.parametrize("kind", ["estimator", "network"])
def test_rows_that_name_their_columns_are_matched_by_name(kind):
    rows, labels = readings(90)
    frame = pd.DataFrame(rows, columns=MEASURED)
    model = (
        logistic().fit(frame, labels) if kind == "estimator" else torch.nn.Sequential(torch.nn.Linear(3, 3))
    )
    adapter = Adapter.wrap(model, source=(frame, labels.astype(str)), classes=["2", "5", "7"])
    turned = frame[MEASURED[::-1]][:5]
    for batch in ([row for _, row in turned.iterrows()], turned.to_dict("records"), [*turned.itertuples()]):
        assert torch.equal(adapter.predict(batch), adapter.predict(frame[:5]))
    with pytest.raises(UserError, match="lacks the model's columns `c`"):
        adapter.predict([{"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 2}])


def test_a_pipeline_of_signals_takes_them_as_they_are():
    signals, labels = np.random.default_rng(0).normal(size=(60, 4, 20)), np.arange(60) % 2
    pipeline = make_pipeline(FunctionTransformer(lambda each: each.var(2)), logistic()).fit(signals, labels)
    for source in ((signals, labels), None):
        answers = Adapter.wrap(pipeline, source=source).predict(signals)
        np.testing.assert_allclose(answers, pipeline.predict_proba(signals), rtol=1e-5)


def test_a_threshold_of_its_own_is_named():
    rows, labels = readings(90)[0], readings(90)[1] == 2
    model = make_pipeline(FixedThresholdClassifier(logistic(), threshold=0.15)).fit(rows, labels)
    assert "threshold of its own, 0.15" in Adapter.wrap(model, source=(rows, labels)).notices[0]
    assert not Adapter.wrap(logistic().fit(rows, labels), source=(rows, labels)).notices


class NearestMean:
    """It follows no convention, and keeps its last batch."""

    def fit(self, rows, labels):
        self.classes_ = np.unique(labels)
        self.means = np.stack([rows[labels == each].mean(0) for each in self.classes_])
        return self

    def predict_proba(self, rows):
        self.last_ = rows
        return torch.tensor(-np.square(rows[:, None] - self.means).sum(2) / 9).softmax(1).numpy()


@pytest.mark.parametrize(
    "make",
    [
        logistic,
        NearestMean,
        KNeighborsClassifier,
        lambda: RandomForestClassifier(3, random_state=0),
        lambda: HistGradientBoostingClassifier(max_iter=2),
        lambda: GridSearchCV(logistic(), {}, cv=2),
    ],
)
def test_an_estimator_that_was_fitted_again_is_refused(make):
    rows, labels = readings(90)
    adapter = Adapter.wrap(estimator := make().fit(rows, labels), source=(rows, labels))
    adapter.save("a.ouda")
    expected = adapter.predict(rows[:9])
    copy = estimator if make is NearestMean else pickle.loads(pickle.dumps(estimator))
    for same in (copy, make().fit(rows, labels)):
        assert torch.equal(Adapter.load("a.ouda", module=same).predict(rows[:9]), expected)
    for later in ((rows + np.array([0, 0, 0.5]), labels), readings(90, seed=1)):
        with pytest.raises(UserError, match="fitted again since"):
            Adapter.load("a.ouda", module=make().fit(*later))


def test_a_pipeline_with_text_that_was_fitted_again_is_refused():
    source = records(300)
    Adapter.wrap(mixed_pipeline().fit(*source), source=source).save("a.ouda")
    with pytest.raises(UserError, match="fitted again since"):
        Adapter.load("a.ouda", module=mixed_pipeline().fit(*records(300, 1)))
