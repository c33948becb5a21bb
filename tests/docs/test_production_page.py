"""The examples of docs/guides/production.md, in order."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Adapter

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join(
    (DOCS / name).read_text(encoding="utf-8") for name in ("guides/production.md", "monitoring.md")
)
CLASSES = np.array(["cat", "dog", "eel"])
pytestmark = pytest.mark.slow


def pictures(count, seed, red=0.0):
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % 3
    pixels = np.eye(3)[labels][..., None, None] + random.normal(0, 0.5, (count, 3, 8, 8))
    pixels[:, 0] += red
    return pixels.astype(np.float32), labels


def test_the_python_examples_run(tmp_path, monkeypatch):
    from fastapi.testclient import TestClient

    monkeypatch.chdir(tmp_path)
    network = nn.Sequential(
        nn.BatchNorm2d(3), nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3)
    )
    network[-1].load_state_dict({"weight": 4 * torch.eye(3), "bias": torch.zeros(3)})
    night, truth = pictures(120, 3, red=3)
    names = {
        "network": network,
        "source": pictures(300, 0),
        "log": night,
        "checked": [name if row % 2 else None for row, name in enumerate(CLASSES[truth])],
        "daytime": np.split(pictures(120, 1)[0], 4),
        "dusk": np.split(pictures(120, 2, red=3)[0], 4),
        "night": zip(np.split(np.arange(120), 4), np.split(night, 4), strict=True),
        "checked_ids": range(0, 120, 4),
        "true_classes": CLASSES[truth[::4]],
    }
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.S):
        exec(block, names)

    client, ids = TestClient(names["app"]), [f"frame {each}" for each in range(120)]
    answers = client.post("/door/answers", json={"inputs": night.tolist(), "ids": ids}).json()
    assert np.mean(answers == CLASSES[truth]) > 0.9
    assert "`ghost`" in client.post("/door/labels", json={ids[0]: answers[0], "ghost": "cat"}).json()[0]
    door, yard = (client.get(f"/{name}/health").json() for name in ("door", "yard"))
    assert (door["alarm"], door["served_accuracy"], yard["alarm"], yard["samples"]) == (True, 100, False, 0)
    assert client.post("/door/answers", json={"inputs": [[1, "a"]]}).status_code == 422
    assert 'ouda_alarm{key="door"} 1.0\nouda_alarm{key="yard"} 0.0' in client.get("/metrics").text
    assert client.get("/roof/health").status_code == 404


def test_the_commands_run(cli, made, target):
    Adapter.fit({"source": str(made / "source.npz")}, "backbone.iterations=20").save("model.ouda")
    for day in ("sunday", "monday", "tuesday"):
        lines = [f"{day}{row}," + ",".join(map(str, values)) for row, values in enumerate(target)]
        Path(f"{day}.csv").write_text("\n".join(["id,a,b,c,d,e,f", *lines]))
    Path("checked.csv").write_text("sample,label\nmonday1,cat\nmonday2,dog\n")
    (block,) = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
    replayed, *said = [cli(*shlex.split(line)[1:]).out for line in block.splitlines()]
    assert "41 samples" in replayed
    assert ["2 late labels" in each for each in said] == [False, False, True, True, True]
    assert "On 2 labelled samples" in said[1]
    Path("other.csv").write_text("frame,truth,by\nmonday1,cat,A\nmonday2,dog,B\n")
    mapping = re.search(r"`'(\{name: labels.*?)'`", PAGE)[1].replace("checked", "other")
    assert cli("score", "monday-answers.csv", mapping).out == said[1]
