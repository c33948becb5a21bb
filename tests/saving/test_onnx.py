"""ONNX files, run by onnxruntime, against `predict`. Each export takes seconds, so most are slow tests."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from ouda_core import Adapter, UserError

onnxruntime = pytest.importorskip("onnxruntime")


def assert_answers_as(file, adapter, raw, prepared):
    session = onnxruntime.InferenceSession(file)
    for rows in (slice(1), slice(None)):
        found = session.run(["probabilities"], {"input": np.asarray(prepared[rows])})[0]
        np.testing.assert_allclose(found, adapter.predict(raw[rows]), atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(adapter.classes)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["track", "tune", "tent", "bn", "t3a"])
def test_an_adapted_image_model(method, fit, frames, tmp_path, same):
    adapter = fit(method, images=True)
    for start in range(0, 126, 21):
        adapter.step(frames, ids=range(start, start + 21))
        adapter.learn(range(start, start + 4), adapter.predict(frames[:4]).argmax(1))
    assert (adapter.predict(frames) - adapter.predict(frames, adapted=False)).abs().max() > 0.01
    state = adapter.state_dict()
    adapter.save_onnx(tmp_path / "m.onnx")
    assert same(state, adapter.state_dict())
    assert_answers_as(tmp_path / "m.onnx", adapter, frames, adapter._session.engine.prepare(frames))
    assert str(Path(__file__).parents[2]).encode() not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.slow
def test_the_command_exports_the_default_on_a_table(cli, made, target):
    cli("fit", f"source={made / 'source.npz'}", "backbone.iterations=20", "--out", "m.ouda")
    np.save("far.npy", target := target + 5)
    cli("adapt", "m.ouda", "far.npy", "--out", "a.csv", "--save", "a.ouda")
    cli("export", "a.ouda", "--out", "a.onnx")
    adapter = Adapter.load("a.ouda")
    assert (adapter.predict(target) - adapter.predict(target, adapted=False)).abs().max() > 0.1
    assert_answers_as("a.onnx", adapter, target, target)


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 2)

    def forward(self, rows):
        return self.fc(torch.stack([row if row.sum() > 0 else -row for row in rows]))


@pytest.mark.slow
def test_code_that_cannot_be_traced_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot be put into ONNX"):
        Adapter.wrap(Branching()).save_onnx(tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == []


def test_an_estimator_is_refused(tmp_path):
    adapter = Adapter.wrap(LogisticRegression().fit([[0.0], [1.0]], [0, 1]))
    with pytest.raises(UserError, match="estimator"):
        adapter.save_onnx(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "words",
    [
        "export MODEL --out m.tflite",
        "reset MODEL --out m.onnx",
        "fit source=INPUT --out m.onnx",
        "adapt MODEL INPUT --out a.csv --save m.onnx",
        "adapt MODEL INPUT --out a.xlsx",
        "predict MODEL INPUT --out a.parquet",
    ],
)
def test_a_name_that_promises_another_format_is_refused(words, cli, model, made):
    words = words.replace("MODEL", str(model)).replace("INPUT", str(made / "target.npz")).split()
    assert Path(words[-1]).suffix in cli(*words, status=2).err
    assert list(Path().iterdir()) == []


def test_so_it_is_in_python(model, tmp_path):
    adapter = Adapter.load(model)
    for call, name in ((adapter.save, "m.onnx"), (adapter.save_onnx, "m.pt")):
        with pytest.raises(UserError, match=r"\.onnx"):
            call(tmp_path / name)


@pytest.mark.slow
def test_a_column_that_is_left_alone_stays_so(tmp_path):
    torch.manual_seed(0)
    labels = torch.arange(600) % 3
    source, target = (3 * torch.eye(3)[labels] + torch.randn(600, 3) + shift for shift in (0, 4))
    adapter = Adapter.wrap(
        torch.nn.Sequential(torch.nn.Linear(3, 3)), source=(source, labels), leave_alone=[0]
    )
    adapter.step(target)
    adapter.save_onnx(tmp_path / "a.onnx")
    (answers,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"input": target.numpy()})
    assert torch.allclose(torch.tensor(answers), adapter.predict(target), atol=1e-5)
    assert not torch.allclose(torch.tensor(answers), adapter.predict(target, adapted=False), atol=0.05)
