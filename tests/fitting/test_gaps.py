"""A gap in a table is no value, so it must not pull a column's correction towards one."""

import numpy as np
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ouda_core import Adapter


def rows(count, seed, drift=0.0):
    """The first column tells the class, lies far from 0, and is missing in most rows."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    values = 20 + random.normal(size=(count, 4)) + np.outer(labels, [4, 1.5, 0, 0]) + drift
    values[random.random(count) < 0.6, 0] = np.nan
    return values, labels


@pytest.mark.parametrize(("drift", "batch_size"), [(0.0, 1), (0.0, 40), (3.0, 40)])
def test_rows_that_have_the_value_are_answered_as_if_no_row_lacked_it(drift, batch_size):
    source, (values, labels) = rows(1000, 0), rows(400, 1, drift)
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()).fit(*source)
    adapter = Adapter.wrap(pipeline, source=source)
    served = torch.cat([adapter.step(each) for each in np.split(values, 400 // batch_size)]).argmax(1).numpy()
    scored = ~np.isnan(values[:, 0]) & (np.arange(400) >= 200)
    own, adapted = ((each == labels)[scored].mean() for each in (pipeline.predict(values), served))
    assert (own < 0.7) == bool(drift)
    assert adapted > 0.9
