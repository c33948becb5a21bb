"""The real LightGBM, XGBoost and CatBoost, with scikit-learn's face and without."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ouda_core import Adapter, UserError

pytestmark = pytest.mark.usefixtures("cli")  # For its folder.

LIGHT = {"verbose": -1, "n_jobs": 1}
CAT = {
    "iterations": 10,
    "learning_rate": 0.5,
    "depth": 3,
    "verbose": 0,
    "thread_count": 1,
    "allow_writing_files": False,
}
GOOD_SHOP = np.random.default_rng(9).random(30) < 0.5


def sales(count=600, drift=0.0, seed=0):
    """The shop decides the class, and after a drift the shops with high numbers are the busy ones."""
    random = np.random.default_rng(seed)
    shop = random.integers(15 if drift else 0, 30, count)
    noise = random.normal(size=(2, count)) + drift
    return pd.DataFrame({"shop id": shop, "unit price": noise[0], "heat": noise[1]}), GOOD_SHOP[shop].astype(
        int
    )


def light(**options):
    return lightgbm.LGBMClassifier(n_estimators=10, min_data_per_group=5, cat_smooth=1, **LIGHT, **options)


def xgb(**options):
    return xgboost.XGBClassifier(n_estimators=10, n_jobs=1, enable_categorical=True, **options)


def cat(**options):
    return catboost.CatBoostClassifier(**CAT | options)


def light_booster(rows, labels, **options):
    return lightgbm.train(LIGHT | options, lightgbm.Dataset(rows, labels), 3)


def xgb_booster(rows, labels, **options):
    return xgboost.train({"nthread": 1} | options, xgboost.DMatrix(rows, labels), 3)


FITS = {
    "lightgbm": lambda rows, labels: light().fit(rows, labels, categorical_feature=[0]),
    "xgboost": lambda rows, labels: xgb(feature_types=["c", "q", "q"]).fit(rows, labels),
    "catboost": lambda rows, labels: cat(cat_features=[0], one_hot_max_size=30).fit(rows, labels),
}


def from_its_own_file(model):
    """As a plain booster."""
    if isinstance(model, lightgbm.LGBMClassifier):
        return lightgbm.Booster(model_str=model.booster_.model_to_string())
    if isinstance(model, xgboost.XGBClassifier):
        model.save_model("model.json")
        return xgboost.Booster(model_file="model.json")
    model.save_model("model.cbm")
    return catboost.CatBoost().load_model("model.cbm")


def uncorrected(adapter):
    return next(each for each in adapter.notices if "uncorrected" in each).rpartition(": ")[2]


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("form", ["frame", "array"])
@pytest.mark.parametrize("library", FITS)
def test_declared_categories_stay_while_measurements_are_corrected(library, form, plain):
    (source, labels), target = sales(), sales(300, 4, 1)[0]
    if form == "array":
        source, target = (each.assign(heat=each.heat * 100).to_numpy(int) for each in (source, target))
    model = FITS[library](source, labels)
    adapter = Adapter.wrap(from_its_own_file(model) if plain else model, source=(source, labels))
    assert uncorrected(adapter).startswith("`shop id`." if form == "frame" else "`0`")
    alone = model.predict_proba(target)
    np.testing.assert_allclose(adapter.predict(target), alone, atol=1e-6)
    for _ in range(3):
        answers = adapter.step(target)
    assert adapter.health().alarm
    assert (answers.argmax(1).numpy() == alone.argmax(1)).mean() > 0.97


@pytest.mark.parametrize("library", FITS)
def test_columns_go_by_name_and_a_file_takes_only_the_same_fit(library):
    source, labels = sales()
    model, turned = FITS[library](source, labels), source[source.columns[::-1]]
    expected = model.predict_proba(source[:5])
    for given in (None, (turned, labels)):
        adapter = Adapter.wrap(model, source=given)
        for batch in (turned[:5], turned[:5].to_dict("records"), pl.DataFrame(turned[:5].to_dict("list"))):
            np.testing.assert_allclose(adapter.predict(batch), expected, atol=1e-6)
    adapter.save("a.ouda")
    for same in (pickle.loads(pickle.dumps(model)), from_its_own_file(model)):
        loaded = Adapter.load("a.ouda", module=same)
        for batch in (turned[:5], source[:5].to_numpy(), [row for _, row in turned[:5].iterrows()]):
            np.testing.assert_allclose(loaded.predict(batch), expected, atol=1e-6)
    with pytest.raises(UserError, match="fitted again since"):
        Adapter.load("a.ouda", module=FITS[library](*sales(seed=1)))


@pytest.mark.parametrize(
    "names", [lambda shop: (3 * shop).astype("int16"), lambda shop: "no. " + shop.astype(str)]
)
@pytest.mark.parametrize("make", [light, xgb])
def test_a_batch_is_given_the_sources_categorical_types(make, names):
    rows, labels = sales()
    rows["shop id"] = names(rows["shop id"])
    source = rows.astype({"shop id": "category"})
    source.loc[0, "shop id"] = None
    adapter = Adapter.wrap(model := make().fit(source, labels), source=(source, labels))
    for count in (1, 7):
        expected = model.predict_proba(source[:count])
        for batch in (source[:count], source[:count].to_dict("records"), source[:count].to_numpy()):
            np.testing.assert_allclose(adapter.predict(batch), expected, atol=1e-6)
    np.testing.assert_allclose(adapter.predict(rows[1:7]), expected[1:], atol=1e-6)


def scaled(model, form):
    columns = make_column_transformer((StandardScaler(), [1, 2]), remainder="passthrough")
    return make_pipeline(columns.set_output(transform=form), model)


@pytest.mark.parametrize(
    "make",
    [
        lambda: GridSearchCV(cat(cat_features=("shop id",)), {}, cv=2),
        lambda: CalibratedClassifierCV(xgb(feature_types=["c", "q", "q"]), cv=2),
        lambda: OneVsRestClassifier(cat(cat_features=(0,))),
        lambda: make_pipeline(light(categorical_column=[0])),
        lambda: scaled(cat(cat_features=[2]), "pandas"),
        lambda: scaled(xgb(feature_types=["q", "q", "c"]), "default"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*categorical_column")
def test_a_booster_within_another_estimator_declares_its_categories(make):
    source, labels = sales()
    adapter = Adapter.wrap(model := make().fit(source, labels), source=(source, labels))
    assert uncorrected(adapter) == "`shop id`."
    answers = adapter.predict(source[source.columns[::-1]])
    np.testing.assert_allclose(answers, model.predict_proba(source), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "mark"), [(lambda: xgb(missing=-999), -999), (lambda: light(zero_as_missing=True), 0)]
)
def test_a_value_that_is_taken_for_a_gap_stays(make, mark):
    random = np.random.default_rng(0)
    labels = np.arange(600) % 2
    source, target = (np.where(labels, mark, random.normal(mean, 9, 600))[:, None] for mean in (5, 65))
    untempered = {"name": "auto", "memories": {"feedback": {"temper": False}}}
    adapter = Adapter.wrap(model := make().fit(source, labels), source=(source, labels), method=untempered)
    for _ in range(3):
        answers = adapter.step(target)
    assert adapter.health().alarm
    np.testing.assert_allclose(answers[1::2], model.predict_proba(target)[1::2], atol=1e-6)
    assert (answers.argmax(1).numpy() == labels).mean() > 0.95


def test_plain_boosters_of_every_objective_give_probabilities():
    rows = sales()[0].to_numpy()
    three, two = np.arange(30)[rows[:, 0].astype(int)] // 10, rows[:, 0] > 9
    soft = xgb_booster(rows, three, objective="multi:softprob", num_class=3).predict(xgboost.DMatrix(rows))
    second = xgb_booster(rows, two, objective="binary:logistic").predict(xgboost.DMatrix(rows))
    apart = light_booster(rows, three, objective="multiclassova", num_class=3)
    many = light_booster(rows, three, objective="multiclass", num_class=3)
    linear = xgb_booster(rows, two, objective="binary:logistic", booster="gblinear")
    for booster, expected in [
        (xgb_booster(rows, three, objective="multi:softmax", num_class=3), soft),
        (xgb_booster(rows, two, objective="binary:logistic"), second[:, None]),
        (linear, linear.predict(xgboost.DMatrix(rows))[:, None]),
        (apart, apart.predict(rows) / apart.predict(rows).sum(1, keepdims=True)),
        (many, many.predict(rows)),
    ]:
        for count in (1, 9):
            answers = Adapter.wrap(booster).predict(rows[:count])
            np.testing.assert_allclose(answers[:, -expected.shape[1] :], expected[:count], atol=1e-6)
    named = catboost.CatBoost(CAT | {"loss_function": "MultiClassOneVsAll"}).fit(
        rows, np.array([*"cab"])[three]
    )
    adapter = Adapter.wrap(named)
    assert adapter.classes == ("a", "b", "c")
    assert torch.equal(adapter.predict(rows).argmax(1), torch.tensor([2, 0, 1])[three])


def test_what_gives_no_probabilities_of_one_label_is_refused_by_name():
    rows, labels = sales(60)
    both = np.stack([labels, 1 - labels], 1)
    for model, message in [
        (light_booster(rows, labels), "`regression`"),
        (xgb_booster(rows, labels), "`reg:squarederror`"),
        (catboost.CatBoostRegressor(**CAT).fit(rows, labels), "`RMSE`"),
        (xgb().fit(rows, both), "several labels"),
        (cat(loss_function="MultiLogloss").fit(rows, both), "several labels"),
        *((make(), "fit it first") for make in (light, xgb, cat)),
    ]:
        with pytest.raises(UserError, match=message):
            Adapter.wrap(model)


def test_catboosts_threshold_is_named():
    (model := cat().fit(*sales(60))).set_probability_threshold(0.2)
    assert "threshold of its own, 0.2" in " ".join(Adapter.wrap(model).notices)
