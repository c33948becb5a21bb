"""Observers see the same steps under `ouda run`, `ouda adapt` and the Python API."""

import json
import math
import tempfile
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch

from ouda_core import Adapter
from ouda_core.engine.engine import Engine


def seen(folder):
    steps = [json.loads(line) for line in Path(folder, "seen.jsonl").read_text().splitlines()]
    return steps, json.loads(Path(folder, "seen.json").read_text())


def test_every_way_in_tells_the_observers_the_same(cli, made, target, recorder):
    np.save("t.npy", target[:30])
    config = (
        f"source={made / 'source.npz'}",
        "method=sdaup",
        "method.iterations=2",
        "backbone.iterations=20",
    )
    stream = ("stream=ordered", "stream.batch_size=10")
    cli("run", *config, "target=t.npy", *stream, f"plugins=[{recorder}]", "--out", "run")
    cli("fit", *config, "--out", "a.ouda")
    cli("adapt", "a.ouda", "t.npy", *stream, "--plugin", recorder, "--out", "a.csv")
    adapter = Adapter.load("a.ouda", plugins=[recorder])
    adapter.folder = "python"
    for batch in np.split(target[:30], 3):
        adapter.step(batch)
    adapter.finish()

    expected, whole = seen("run")
    assert [record["step"] for record in expected] == [1, 2, 3]
    for steps, result in (seen("a.csv.snapshots"), seen("python")):
        for record, wanted in zip(steps, expected, strict=True):
            for key in ("source_drift", "target_drift"):
                assert math.isnan(record[key])
                record[key] = wanted[key]
            assert record == wanted
        assert result["samples"] == 30
        assert result | {"stream": "ordered"} == {key: whole[key] for key in result}


def test_only_an_observed_adapter_gets_a_folder(model, target, recorder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    plain, observed = Adapter.load(model), Adapter.load(model, plugins=[recorder])
    copy = deepcopy(observed)
    for adapter in (plain, observed, copy):
        adapter.step(target)
        adapter.finish()
    assert (plain.folder, copy.folder, observed.folder.parent) == (None, None, tmp_path)
    assert [record["samples"] for record in seen(observed.folder)[0]] == [len(target)]


@pytest.mark.parametrize("memories", [[], ["guard"]])
def test_the_source_model_answers_once_at_most(cli, fit, made, target, recorder, monkeypatch, memories):
    fit({"aligners": ["entropy"], "memories": memories, "source_free": True}).save("a.ouda")
    answer, asked = Engine.answer, []

    def counted(engine, outputs, *, fitted=False):
        asked.append(fitted)
        return answer(engine, outputs, fitted=fitted)

    monkeypatch.setattr(Engine, "answer", counted)
    Adapter.load("a.ouda").step(torch.tensor(target))
    assert sum(asked) == 1
    cli("adapt", "a.ouda", made / "target.npz", "--plugin", recorder, "--out", "a.csv")
    assert sum(asked) == 2
