"""Every example of three guides, in order. The others run with the reference pages that they lead to."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

GUIDES = Path(__file__).parents[2] / "docs/guides"


@pytest.fixture
def follow(cli, capsys):
    """Returns what each Python block and each command printed. `cheaply` ends the commands that train."""

    def follow(guide, cheaply, **names):
        printed = []
        for language, block in re.findall(r"```(\w+)\n(.*?)```", (GUIDES / guide).read_text("utf-8"), re.S):
            if language == "python":
                exec(block, names)
                printed.append(capsys.readouterr().out)
            elif language == "yaml":
                Path(block.split()[1]).write_text(block, encoding="utf-8")
            else:
                for _, *words in map(shlex.split, block.splitlines()):
                    printed.append(cli(*words, *cheaply * (words[0] in ("fit", "run", "sweep"))).out)
        return "\n".join(printed)

    return follow


def before_and_after(printed):
    return [float(re.search(rf"(?m)^{name} (.*)", printed)[1]) for name in ("before", "after")]


def test_the_guide_for_images(follow):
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
    printed = follow("table-model.md", ["backbone.iterations=20"])
    before, after = before_and_after(printed)
    assert before < 0.4 < 0.9 < after
    assert "alarm: True columns: {'heat'" in printed
    assert re.search(r"adapted +(9\d|100)\.", printed)


@pytest.mark.slow
def test_the_guide_to_comparing(follow):
    printed = follow("compare.md", ["backbone.iterations=30", "stream.batch_size=600", "evaluate_every=0"])
    assert "12 done" in printed
    assert json.loads(Path("runs/sorted/result.json").read_text())["stream"] == "sorted"
    assert "worst" in Path("runs/sweep/report/gain-online.md").read_text(encoding="utf-8")


def test_the_readmes_python(capsys):
    (block,) = re.findall(r"```python\n(.*?)```", (GUIDES.parents[1] / "README.md").read_text("utf-8"), re.S)
    exec(block, {})
    assert capsys.readouterr().out.strip() == block.rpartition("# ")[2].strip()
