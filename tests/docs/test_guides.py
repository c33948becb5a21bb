"""Every example of three guides, in order. The others run with the reference pages that they lead to."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from torch import nn

from ouda_core.experiments.report import writing
from ouda_core.experiments.sweep.pool import Pool

GUIDES = Path(__file__).parents[2] / "docs/guides"
MEAN_COLOUR = """<ir_version: 8, opset_import: ["": 13]>
colours (float[N, 3, 32, 32] x) => (float[N, 3] y) {
    means = ReduceMean <axes = [2, 3], keepdims = 0> (x)
    y = Softmax (means)
}"""


@pytest.fixture
def follow(cli, capsys):
    """Returns what each Python block and each command printed. `cheaply` ends the commands that train."""

    def follow(guide, cheaply, **names):
        printed = []
        for language, block in re.findall(r"```(\w+)\n(.*?)```", (GUIDES / guide).read_text("utf-8"), re.S):
            if re.match(r"[#%] \w+\.\w+\n", block):
                Path(block.split()[1]).write_text(block, encoding="utf-8")
            elif language == "python":
                exec(block, names)
                printed.append(capsys.readouterr().out)
            elif block.startswith("pdflatex"):
                if shutil.which("pdflatex"):
                    subprocess.run(block.split(), stdin=subprocess.DEVNULL, check=True)
            else:
                for _, *words in map(shlex.split, block.splitlines()):
                    printed.append(cli(*words, *cheaply * (words[0] in ("fit", "run", "sweep"))).out)
        return "\n".join(printed)

    return follow


def before_and_after(printed):
    return [float(re.search(rf"(?m)^{name} (.*)", printed)[1]) for name in ("before", "after")]


def test_the_guide_for_images(follow, monkeypatch):
    random = np.random.default_rng(0)
    # A class is a slight tint. The drift is a far stronger one, which no mix of the classes would explain.
    for folder, count, cast in (
        ("labelled", 24, 0),
        ("checked", 21, [-80, 0, 80]),
        ("frames", 72, [-80, 0, 80]),
    ):
        for number, label in enumerate(random.permutation(count) % 3):
            file = Path(folder, ("cat", "dog", "eel")[label] * (folder != "frames"), f"{number}.png")
            file.parent.mkdir(parents=True, exist_ok=True)
            pixels = random.normal(120, 5, (12, 12, 3)) + 20 * np.eye(3)[label] + cast
            Image.fromarray(pixels.astype(np.uint8)).save(file)
    network = nn.Sequential(
        nn.BatchNorm2d(3), nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3)
    )
    network[-1].load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})
    cheaply = [
        "backbone.iterations=20",
        "backbone.size=8",
        "backbone.widths=[4, 4, 4]",
        "backbone.batch_size=8",
    ]
    tiny = timm.models.VisionTransformer(patch_size=56, embed_dim=8, depth=2, num_heads=1)
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: timm.is_model(name) and tiny)
    onnx.save(onnx.parser.parse_model(MEAN_COLOUR), "network.onnx")
    printed = follow("image-model.md", cheaply, network=network)
    before, after = before_and_after(printed)
    assert before < 0.5 < after
    assert re.search(r"source_only +\d", printed)


def test_the_guide_for_tables(follow):
    random, labels = np.random.default_rng(0), np.arange(150) % 3
    for name, offset in (("spring", 0), ("autumn", 30), ("checked", 30)):
        values = 5 * np.eye(3)[labels] + random.normal(size=(150, 3)) + [offset, 0, 0]
        table = pd.DataFrame(values, columns=["heat", "pressure", "flow"]).assign(
            site=["north", "south"] * 75
        )
        states = {} if name == "autumn" else {"state": np.array(["idle", "busy", "worn"])[labels]}
        table.assign(**states).to_csv(f"{name}.csv", index=False)
    printed = follow("table-model.md", [])
    before, after = before_and_after(printed)
    assert before < 0.4 < 0.9 < after
    assert "alarm: True columns: {'heat'" in printed
    assert re.search(r"adapted +(9\d|100)\.", printed)


@pytest.mark.slow
def test_the_guide_to_comparing(follow, monkeypatch):
    # Workers take seconds to start and figures to draw, and both have their own tests.
    monkeypatch.setattr(Pool, "run", lambda self, jobs: enumerate(job() for job in jobs))
    monkeypatch.setattr(writing, "_picture", lambda picture: ({}, {"width": 1, "height": 1, "image": ""}))
    cheaply = [
        "backbone.iterations=10",
        "backbone.widths=[4, 4, 4]",
        "backbone.size=8",
        "stream.batch_size=900",
    ]
    printed = follow("compare.md", [*cheaply, "evaluate_every=0", "snapshots=[]", "seed=0"])
    assert re.findall(r"(\d+) done, 0 reused, 0 failed", printed) == ["10", "8"]
    assert "gap" in json.loads(Path("runs/sorted/steps.jsonl").read_text().splitlines()[0])["losses"]
    assert "mine without gap" in Path("runs/sweep/report/ablation-last.tex").read_text()
    assert re.search(r"(?m)^mine & ", Path("runs/rates/report/accuracy-chosen.tex").read_text())
    assert Path("paper.pdf").exists() == bool(shutil.which("pdflatex"))


def test_the_readmes_python(capsys):
    (block,) = re.findall(r"```python\n(.*?)```", (GUIDES.parents[1] / "README.md").read_text("utf-8"), re.S)
    exec(block, {})
    assert capsys.readouterr().out.strip() == block.rpartition("# ")[2].strip()
