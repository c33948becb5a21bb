import numpy as np
import pytest

from ouda_core import Samples
from ouda_core.inputs.matching import checked


def notes(vectors, **fields):
    return checked(Samples(inputs=vectors, **fields), "target").notes


@pytest.mark.parametrize("fill", [-999, -999.9, 9999, 9.97e36, 123456])
@pytest.mark.parametrize("every", [100, 4])
def test_rows_are_named(fill, every):
    vectors = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
    vectors[3::every, 1] = fill
    (note,) = notes(vectors, columns=["a", "b", "c"], names=[f"s{row}" for row in range(400)])
    assert note.startswith(f"{400 // every} of 400 rows")
    assert f"{fill:g} in row 3 (`s3`), column `b`" in note


@pytest.mark.parametrize("usual", [[5, 5, 5], [0, 1, 0], [20, 3000, 40000]])
def test_a_fill_value_shows_in_any_column(usual):
    assert "-999 in row 3, column 0" in notes(np.array([[*usual, -999]]).T)[0]


def test_ordinary_columns_raise_no_alarm():
    random = np.random.default_rng(0)
    rare = np.where(np.arange(2000) % 500 == 0, 5000, 0)
    sparse = (random.normal(size=2000) - 2).clip(0)
    columns = [np.arange(2000), np.arange(2000) - 1000, rare, sparse, random.lognormal(0, 2, 2000)]
    assert notes(np.stack(columns, axis=1)) == ()


def test_adapt_searches_a_bare_npy(cli, model, target):
    vectors = target.copy()
    vectors[5, 2] = -999
    np.save("t.npy", vectors)
    assert "-999 in row 5, column 2" in " ".join(cli("adapt", model, "t.npy", "--out", "a.csv").err.split())
