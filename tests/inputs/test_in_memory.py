"""Arrays, tensors, frames, data sets and loaders, in place of files."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import ouda_core
from ouda_core import Adapter, UserError

NAMES = list("abcdef")
QUICK = {"name": "features", "iterations": 20}
FRAMES = {
    "pandas": lambda values, names=NAMES: pd.DataFrame(values, columns=names),
    "polars": lambda values, names=NAMES: pl.DataFrame(values, schema=names),
}


def data_set(x, y):
    return TensorDataset(torch.tensor(x), torch.tensor(y))


SOURCES = {
    "arrays": lambda x, y: (x, y),
    "lists": lambda x, y: (x.tolist(), y.tolist()),
    "tensors": lambda x, y: (torch.tensor(x, requires_grad=True), torch.tensor(y).float()),
    "pandas": lambda x, y: (FRAMES["pandas"](x), pd.Series(y, dtype="category")),
    "polars": lambda x, y: (FRAMES["polars"](x), pl.Series(y.astype(str))),
    "dataset": data_set,
    "loader": lambda x, y: DataLoader(data_set(x, y), 20),
    "two batches": lambda x, y: [(x[:2], y[:2]), (x[2:], y[2:])],
}


@pytest.fixture(scope="module")
def source(made):
    stored = np.load(made / "source.npz")
    return stored["x"], stored["y"]


@pytest.fixture(scope="module")
def from_a_file(source, tmp_path_factory):
    np.savez(file := tmp_path_factory.mktemp("source") / "a.npz", x=source[0], y=source[1])
    return Adapter.fit({"source": str(file), "backbone": QUICK})


@pytest.mark.parametrize("form", SOURCES)
def test_fit_gives_what_the_same_file_gives(form, source, from_a_file, target):
    adapter = Adapter.fit({"source": SOURCES[form](*source), "backbone": QUICK})
    assert adapter.classes == ("0", "1", "2")
    from_a_file.reset()
    assert torch.allclose(adapter.step(target), from_a_file.step(target), atol=1e-5)


@pytest.mark.parametrize("form", SOURCES)
def test_wrap_reads_every_sample_with_its_label(form, source):
    module = nn.Sequential(nn.Linear(6, 3))
    method = {"memories": ["moments"], "source_free": True}
    found, wanted = (
        Adapter.wrap(module, source=each, method=method).state_dict()
        for each in (SOURCES[form](*source), [source])
    )
    key = "memories.0.baseline.by_class"
    assert torch.allclose(found[key], wanted[key], atol=1e-5)


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize("library", FRAMES)
def test_columns_are_matched_by_name_also_after_saving(library, wraps, source, target, tmp_path):
    frame, module = FRAMES[library], nn.Sequential(nn.Linear(6, 3)) if wraps else None
    data = (frame(source[0]), source[1])
    made = Adapter.wrap(module, source=data) if wraps else Adapter.fit({"source": data, "backbone": QUICK})
    made.save(tmp_path / "a.ouda")
    adapter = Adapter.load(tmp_path / "a.ouda", module=module)
    shuffled = frame(np.c_[target[:, ::-1], target[:, 0]], [*"Fedcba", "extra"])
    assert torch.equal(adapter.step(shuffled), made.step(target))
    assert adapter.predict(shuffled[:0]).shape == (0, 3)
    for batch, message in [
        (frame(target, list("abcdeg")), "lacks the model's columns `f`. It has `g`"),
        (frame(target.astype(str)), "column `a` is of type"),
        (frame(np.where(np.eye(41, 6, -3), np.nan, target)), "column `a` holds NaN.* row 3"),
    ]:
        with pytest.raises(UserError, match=message):
            adapter.step(batch)


def test_a_data_set_of_pictures_names_its_classes(made, frames):
    from torchvision.datasets import ImageFolder

    backbone = {"name": "cnn", "size": 8, "widths": [4, 4, 4], "iterations": 2}
    adapter = Adapter.fit({"source": ImageFolder(made / "day"), "backbone": backbone})
    assert adapter.classes == ("cat", "dog", "eel")
    assert torch.equal(adapter.predict([Image.open(frames[0])]), adapter.predict(frames[:1]))


def test_a_shuffling_loader_spares_the_callers_generator(source):
    state = torch.get_rng_state()
    Adapter.fit({"source": DataLoader(data_set(*source), 20, shuffle=True), "backbone": QUICK})
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.eye(3), "needs its labels"),
        ((np.eye(3), [0, 1]), "3 samples but labels"),
        ((np.eye(3), np.eye(3)), "one label"),
        ((np.eye(3), [0, np.nan, 1]), "without labels.*Row 1"),
        ((np.eye(3), pd.Series(["a", "b", pd.NA])), "without labels.*Row 2"),
        ((np.eye(3), pl.Series(["a", "b", None])), "without labels.*Row 2"),
        (([[1], [1, 2]], [0, 1]), "of one shape"),
        ((np.full((2, 3, 8, 8), -2.0), [0, 1]), "must be raw"),
    ],
)
def test_a_bad_source_is_refused(data, message):
    with pytest.raises(UserError, match=message):
        Adapter.fit({"source": data})


def test_a_run_needs_files_as_its_config_is_written_down(source, tmp_path):
    with pytest.raises(UserError, match="only an `Adapter` takes data in memory"):
        ouda_core.run({"source": source, "target": source}, out=tmp_path / "run")


@pytest.mark.parametrize("named", [False, True])
def test_far_more_columns_than_rows_need_no_covariance(named):
    labels = np.arange(12) % 2
    rows = np.random.default_rng(0).normal(labels[:, None], size=(12, 10_001))
    adapter = Adapter.fit(
        {"source": (pd.DataFrame(rows) if named else rows, labels)}, "backbone.iterations=1"
    )
    assert adapter.step(rows).argmax(1).tolist() == labels.tolist()
    assert max(each.numel() for each in adapter.state_dict().values()) < 10_001**2 / 10


def test_an_allocation_that_fails_gets_a_message(source, monkeypatch):
    monkeypatch.setattr("ouda_plugins.memories.parts.geometry.Geometry.fit", lambda *_: torch.empty(2**50))
    with pytest.raises(UserError, match="`prototypes` needs more memory"):
        Adapter.fit({"source": source, "backbone": QUICK, "method": {"memories": ["prototypes"]}})
