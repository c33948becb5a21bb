"""The commands on an estimator, and on tables with text, dates and gaps."""

import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from ouda_core import Adapter

NUMBERS = ["heat", "oil pressure", "flow"]
FIT = ("fit", "source=spring.csv", "source.label=state", "--out", "model.ouda")


def readings(count, seed, offset=0):
    """`category` is a name that classes often have, and `zip` looks like a number."""
    random = np.random.default_rng(seed)
    states = random.permutation(count) % 3
    table = pd.DataFrame(
        5 * np.eye(3)[states] + random.normal(size=(count, 3)) + [offset, 0, 0], columns=NUMBERS
    )
    table.loc[::17, "flow"] = np.nan
    return table.assign(
        id=[f"{seed}-{row}" for row in range(count)],
        category=random.choice(np.array(["north", "south, far", np.nan], object), count),
        zip=random.choice(["007", "7"], count),
        gear=random.integers(3, size=count),
        cooled=random.random(count) < 0.5,
        state=states,
    )


SPRING, AUTUMN = readings(150, 0), readings(108, 1, offset=30)
ROWS = SPRING.drop(columns="state")


@pytest.fixture(scope="module")
def pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(), ["category", "zip", "gear", "cooled"]), (SimpleImputer(), NUMBERS)
    )
    return make_pipeline(columns, LogisticRegression()).fit(ROWS, SPRING.state)


@pytest.fixture
def by_factory(cli, monkeypatch):
    """Writes the tables, and gives a model the factory `mine:load`."""
    SPRING.to_csv("spring.csv", index=False)
    AUTUMN.assign(sent="today").iloc[:, ::-1].to_csv("autumn.csv", index=False)
    Path("mine.py").write_text(
        "import joblib\nopen('imported', 'w').close()\nload = lambda: joblib.load('kept')"
    )
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield lambda model: joblib.dump(model, "kept")
    sys.modules.pop("mine", None)


def probabilities(file):
    return pd.read_csv(file).filter(like="p(").to_numpy()


def predicted(cli, file="autumn.csv", *words):
    cli(
        "predict",
        "model.ouda",
        file,
        *words,
        "--allow-code",
        "--probabilities",
        "--overwrite",
        "--out",
        "p.csv",
    )
    return probabilities("p.csv")


@pytest.mark.slow
def test_a_skops_file_adapts_as_it_does_in_python(cli, by_factory, pipeline):
    import skops.io

    skops.io.dump(pipeline, "pipeline.skops")
    assert "`heat`" in cli(*FIT, "estimator=pipeline.skops", "--allow-code").out
    job = ("adapt", "model.ouda", "autumn.csv", "--probabilities", "--out", "answers.csv")
    assert "pipeline.skops" in cli(*job, status=2).err
    cli(*job, "--allow-code", "--save", "adapted.ouda")
    adapter = Adapter.wrap(pipeline, source=(ROWS, SPRING.state))
    expected = np.concatenate([adapter.step(AUTUMN[start : start + 36]) for start in (0, 36, 72)])
    np.testing.assert_allclose(probabilities("answers.csv"), expected, atol=1e-4)
    assert (expected.argmax(1) == AUTUMN.state)[36:].mean() > 0.9
    assert list(pd.read_csv("answers.csv")["sample"]) == list(AUTUMN.id)
    cli(*job, "--allow-code", "--save", "adapted.ouda", "--resume")
    assert "source_only" in cli("predict", "adapted.ouda", "autumn.csv", "--allow-code", "--out", "p.csv").out
    cli(*job, "--allow-code", "--overwrite", "method=mixed", "--source", "spring.csv")


@pytest.mark.slow
def test_no_code_runs_unasked(cli, by_factory, pipeline):
    import skops.io  # It takes seconds to list what it trusts.

    by_factory(pipeline)
    Adapter.wrap(pipeline, source=(ROWS, SPRING.state), factory="mine:load").save("model.ouda")
    assert "mine:load" in cli("predict", "model.ouda", "autumn.csv", "--out", "p.csv", status=2).err
    assert not Path("imported").exists()
    np.testing.assert_allclose(predicted(cli), pipeline.predict_proba(AUTUMN), atol=1e-4)

    skops.io.dump(make_pipeline(FunctionTransformer(Path.touch), LogisticRegression()), "doubtful.skops")
    assert "`pathlib" in cli(*FIT, "--overwrite", "estimator=doubtful.skops", status=2).err
    Path("torn.skops").write_bytes(Path("doubtful.skops").read_bytes()[:99])
    for name, cause in [
        ("torn.skops", "cannot be read"),
        ("no.skops", "no such file"),
        ("a.pkl", "a function"),
    ]:
        assert cause in cli(*FIT, "--overwrite", f"estimator={name}", status=2).err


def test_cells_are_read_as_the_source_had_them(cli, by_factory):
    def dated(table):
        return table.assign(day=pd.date_range("2024-01-01", periods=len(table))).fillna({"category": "NA"})

    columns = make_column_transformer(
        (OneHotEncoder(), ["category", "zip"]),
        (SimpleImputer(), NUMBERS),
        (FunctionTransformer(weekdays), "day"),
    )
    model = make_pipeline(columns, LogisticRegression()).fit(dated(ROWS), SPRING.state)
    Adapter.wrap(model, source=(dated(ROWS), SPRING.state)).save("model.ouda")
    by_factory(model)
    later = dated(AUTUMN).drop(columns=["gear", "cooled"])
    later.to_csv("german.csv", sep=";", decimal=",", na_rep="NaN")
    later.to_parquet("later.parquet")
    for file in (["german.csv", "target.decimal_comma=true"], ["later.parquet"]):
        found = predicted(cli, *file, "estimator=mine:load")
        np.testing.assert_allclose(found, model.predict_proba(dated(AUTUMN)), atol=1e-4)
    later.astype({"heat": object}).replace({later.heat[4]: "hot"}).to_csv("typed.csv", index=False)
    refused = cli("predict", "model.ouda", "typed.csv", "estimator=mine:load", "--out", "no.csv", status=2)
    assert "typed.csv, line 6, column `heat`: `hot` is not a number" in refused.err


def weekdays(days):
    return days.dt.day_of_week.to_frame()


def test_a_batch_of_one_may_have_only_a_gap_in_a_column_of_text(cli, by_factory, pipeline):
    by_factory(pipeline)
    cli(*FIT, "estimator=mine:load")
    (rows := AUTUMN[AUTUMN.category.isna()][:2]).to_csv("gaps.csv", index=False)
    found = predicted(cli, "gaps.csv", "stream.batch_size=1")
    np.testing.assert_allclose(found, pipeline.predict_proba(rows), atol=1e-4)
    Path("ended.csv").write_text(
        "id,heat,oil pressure,flow,category,zip,gear,cooled\na,1,2,3,north,7,1,true\nend"
    )
    ended = cli("predict", "model.ouda", "ended.csv", "--allow-code", "--out", "no.csv", status=2)
    assert "line 3: the row has only gaps" in ended.err
    record = rows.to_dict("records")[0] | {"category": None}
    answer = Adapter.load("model.ouda", module=pipeline).step([record])
    np.testing.assert_allclose(answer, found[:1], atol=1e-4)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost", "array"])
def test_a_booster_gets_its_categories(cli, by_factory, library):
    def typed(table):
        table = table[[*NUMBERS, "gear", "category"]].fillna({"category": "north"})
        kind = {"gear": "category", "category": "category"}
        return (
            table[NUMBERS].to_numpy()
            if library == "array"
            else table.astype(kind if library != "catboost" else {})
        )

    for name, table in (("spring", SPRING), ("autumn", AUTUMN)):
        pd.DataFrame(typed(table)).assign(state=table.state).to_csv(f"{name}.csv", index=False)
    light = lightgbm.LGBMClassifier(n_estimators=3, min_data_per_group=5, verbose=-1, n_jobs=1)
    model = {
        "xgboost": xgboost.XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1),
        "catboost": CatBoostClassifier(
            3, cat_features=[3, 4], verbose=0, allow_writing_files=False, thread_count=1
        ),
    }.get(library, light)
    by_factory(model.fit(typed(SPRING), (SPRING.state + (SPRING.gear == 2)) % 3))
    cli(*FIT, "estimator=mine:load")
    np.testing.assert_allclose(predicted(cli), model.predict_proba(typed(AUTUMN)), atol=1e-4)
