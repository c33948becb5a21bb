"""`AdaptiveClassifier` among scikit-learn's tools, joblib and MLflow."""

import pickle

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from ouda_core import AdaptiveClassifier, UserError


def readings(count, seed, offset=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % 3
    values = 5 * np.eye(3)[labels] + random.normal(size=(count, 3)) + [offset, 0, 0]
    frame = pd.DataFrame(values, columns=["heat", "pressure", "flow"])
    return frame.assign(site=random.choice(["north", "south"], count)), np.array(["idle", "busy", "worn"])[
        labels
    ]


SOURCE, (LATER, TRUTH) = readings(210, 0), readings(150, 1, offset=30)


def pipeline():
    columns = make_column_transformer((OneHotEncoder(), ["site"]), remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression())


@pytest.fixture(scope="module")
def adapted():
    """Never changed by a test."""
    return AdaptiveClassifier(pipeline()).fit(*SOURCE).partial_fit(LATER)


@pytest.mark.slow
def test_check_estimator():
    """With no exception. That for the array API skips itself, unless SciPy is switched to it."""
    results = check_estimator(AdaptiveClassifier(LogisticRegression()), on_skip=None)
    others = [each["check_name"] for each in results if each["status"] != "passed"]
    assert len(results) > 50
    assert set(others) <= {"check_array_api_input"}


def test_it_adapts_only_in_partial_fit(adapted):
    model, plain = clone(adapted).fit(*SOURCE), pipeline().fit(*SOURCE)
    for name in ("accuracy", "neg_log_loss", "roc_auc_ovr"):
        scorer = get_scorer(name)
        assert scorer(model, *readings(60, 2)) == pytest.approx(scorer(plain, *readings(60, 2)), abs=1e-6)
    assert model.score(LATER, TRUTH) == plain.score(LATER, TRUTH) < 0.4
    assert model.adapter_.health().samples == 0
    assert adapted.score(LATER, TRUTH) > 0.95
    assert list(adapted.predict(LATER.to_dict("records"))) == list(adapted.predict(LATER.iloc[:, ::-1]))


def test_it_is_a_step_of_a_pipeline_in_a_search():
    numbers = SOURCE[0].drop(columns="site")
    steps = make_pipeline(StandardScaler(), AdaptiveClassifier(LogisticRegression()))
    search = GridSearchCV(
        steps, {"adaptiveclassifier__estimator__C": [1e-9, 1]}, cv=2, scoring="neg_log_loss"
    )
    best, later = search.fit(numbers, SOURCE[1]).best_estimator_, LATER.drop(columns="site")
    assert best[-1].estimator_.C == 1
    best[-1].partial_fit(best[:-1].transform(later))
    assert best.score(later, TRUTH) > 0.95


def test_what_is_frozen_is_not_fitted_again():
    numbers, labels = SOURCE[0].drop(columns="site"), np.unique(SOURCE[1], return_inverse=True)[1]
    settings = {"objective": "multiclass", "num_class": 3, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(numbers, labels), 3)
    model = clone(AdaptiveClassifier(FrozenEstimator(booster))).fit(numbers[:90], labels[:90])
    assert model.estimator_ is booster
    assert list(model.predict(numbers)) == list(booster.predict(numbers).argmax(1))


def test_labels_of_partial_fit_score_the_answers_as_served(adapted):
    model = pickle.loads(pickle.dumps(adapted))
    with pytest.raises(UserError, match="'lost' is unknown"):
        model.partial_fit(LATER[:2], ["idle", "lost"])
    for rows in (slice(30), slice(30, 60)):
        model.partial_fit(LATER[rows], TRUTH[rows])
    health = model.adapter_.health()
    assert (health.samples, health.labelled) == (210, 60)
    assert health.served_accuracy > 90 > 50 > health.source_accuracy


def test_a_threshold_is_not_lost():
    rows, busy = SOURCE[0], SOURCE[1] == "busy"
    with pytest.raises(UserError, match="threshold of its own"):
        AdaptiveClassifier(FixedThresholdClassifier(pipeline(), threshold=0.999)).fit(rows, busy)
    around = FixedThresholdClassifier(AdaptiveClassifier(pipeline()), threshold=0.999).fit(rows, busy)
    assert around.predict(rows).mean() < 0.1


def goes_on_alike(first, second):
    rows = readings(40, 3, offset=20)[0]
    first = pickle.loads(pickle.dumps(first))
    return np.array_equal(*(each.partial_fit(rows).predict_proba(rows) for each in (first, second)))


def test_joblib_saves_it_as_one_file_that_names_no_inner_class(adapted, tmp_path):
    (file,) = joblib.dump(adapted, tmp_path / "model.joblib")
    loaded = joblib.load(file)
    assert np.array_equal(loaded.predict_proba(LATER), adapted.predict_proba(LATER))
    assert loaded.adapter_.health() == adapted.adapter_.health()
    assert goes_on_alike(adapted, loaded)
    stored = pickle.dumps(adapted, protocol=0)
    assert (stored.count(b"ouda_core"), stored.count(b"ouda_core.classifier\nAdaptiveClassifier")) == (1, 1)


@pytest.mark.slow
def test_mlflow_logs_and_loads_it(adapted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK", "MLFLOW_ALLOW_FILE_STORE"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    import mlflow

    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(
            adapted,
            name="model",
            pip_requirements=[],
            skops_trusted_types=["ouda_core.classifier.AdaptiveClassifier"],
        )
    assert list(mlflow.pyfunc.load_model(logged.model_uri).predict(LATER)) == list(adapted.predict(LATER))
    assert goes_on_alike(adapted, mlflow.sklearn.load_model(logged.model_uri))
