"""A target is read as the source was, as far as that fits it."""

import pytest

from ouda_core import Adapter
from ouda_core.config.plan import plan_run
from ouda_core.config.reading import open_config

NAMED = ("day;serial;a;b;kind\nMon;s1;0,5;2;mug\nTue;s2;1,5;4;pen\n", "s.csv")
OPTIONS = ["label=kind", "id=serial", "ignore=[day]", "decimal_comma=true", "separator=;"]
BARE = ("7,0.5,2,mug\n8,1.5,4,pen\n", "s.csv")


@pytest.fixture
def target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(source, options, text, *overrides):
        (tmp_path / source[1]).write_text(source[0])
        (tmp_path / f"t{source[1]}").write_text(text)
        config = {"source": source[1], "target": f"t{source[1]}"}
        words = [*(f"source.{each}" for each in options), *overrides]
        return plan_run(open_config(config, words)).targets[0].samples

    return read


@pytest.mark.parametrize(
    ("source", "options", "text", "labels"),
    [
        (NAMED, OPTIONS, "day;serial;a;b;kind\nWed;s3;2,5;6;pen", [1]),
        (NAMED, OPTIONS, "b,Kind,a\n6,pen,2.5", [1]),
        (NAMED, OPTIONS, "day,a,b\nWed,2.5,6", None),
        (NAMED, OPTIONS, "a,b,label\n2.5,6,mug", [0]),
        (NAMED, OPTIONS, "2.5,6", None),
        (BARE, ["label=-1", "id=1"], "9,2.5,6,pen", [1]),
        (BARE, ["label=-1", "id=1"], "9,2.5,6", None),
        (BARE, ["label=-1", "id=1"], "2.5,6", None),
        (("0,0.5,2\n1,1.5,4\n", "s.csv"), ["label=1"], "2.5,6", None),
    ],
)
def test_a_table(target, source, options, text, labels):
    samples = target(source, options, text)
    assert samples.inputs.tolist() == [[2.5, 6]]
    assert (None if samples.labels is None else samples.labels.tolist()) == labels


def test_the_users_options_go_first(target):
    assert target(NAMED, OPTIONS, "a,b,kind\n2.5,6,unknown", "target.ignore=[kind]").labels is None


def test_libsvm_keeps_the_sources_columns(target):
    samples = target(("1 0:1 2:1\n2 3:1\n", "s.dat"), [], "2 1:5\n")
    assert samples.inputs.tolist() == [[0, 5, 0, 0]]


def test_a_saved_model_takes_the_table_that_it_was_fitted_on(cli, rows, tmp_path):
    (tmp_path / "private.csv").write_text(NAMED[0])
    options = [f"source.{each}" for each in OPTIONS]
    cli("fit", "source=private.csv", *options, "method=mcc-sfd", "backbone.iterations=5", "--out", "m.ouda")
    assert b"private" not in (tmp_path / "m.ouda").read_bytes()
    cli("adapt", "m.ouda", "private.csv", "--source", "private.csv", "--out", "a.csv", "--save", "a.ouda")
    Adapter.load("a.ouda", method="t3a").save("b.ouda")
    assert "balanced" in cli("predict", "b.ouda", "private.csv", "--out", "b.csv").out
    assert [row["sample"] for row in rows("b.csv")] == ["s1", "s2"]
