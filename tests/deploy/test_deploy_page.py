"""The commands and the code of docs/deploy.md, and those for a network in docs/own-model.md, in order."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import torch

from ouda_core.deploy.request import JobSettings

DOCS = Path(__file__).parents[2] / "docs"
OWN = (
    (DOCS / "own-model.md")
    .read_text(encoding="utf-8")
    .partition("## A PyTorch network")[2]
    .partition("\n## ")
)
WHOLE = (DOCS / "deploy.md").read_text(encoding="utf-8") + OWN[0]
PAGE = re.sub(r"(?s)## Many devices.*?\n(?=## )", "", WHOLE)  # test_by_key.py runs that.
QUICK = ["backbone.iterations=20", "backbone.size=8", "backbone.widths=[4, 4, 4]", "backbone.batch_size=8"]
MY_MODEL = """
from collections import OrderedDict
from torch import nn

def build():
    body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(OrderedDict(body=body, fc=nn.Linear(4, 3)))
"""


def test_the_page_runs(cli, made, frames, rows, monkeypatch):
    monkeypatch.setenv("OUDA_CACHE", "cache")
    for name, folder in (("labelled", "day"), ("checked", "night"), ("frames", "frames")):
        shutil.copytree(made / folder, name)
    Path("my_model.py").write_text(MY_MODEL)
    exec(MY_MODEL, names := {})
    images = torch.randn(6, 3, 32, 32)
    names |= {"network": names["build"](), "normalised_images": images, "camera": [frames[:3], frames[3:4]]}
    names["loader"] = [(images, torch.arange(6) % 3)]
    torch.save(names["network"].state_dict(), "trained.pt")

    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.S):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            Path("own.yaml").write_text(block)
        for line in block.splitlines() if language == "sh" else ():
            words = shlex.split(line.split("| ")[-1])[1:]
            cli(*words, *QUICK * ("source=labelled" in words), stdin=b"\n".join(map(bytes, frames)))
    del sys.modules["my_model"]

    written = sorted(Path().glob("*.csv"))
    assert len(written) == len(set(re.findall(r"--out (\w+\.csv)", PAGE)))
    for file in written:
        assert len(rows(file)) == 21
        assert {row["prediction"] for row in rows(file)} <= {"cat", "dog", "eel"}


def test_the_page_names_every_setting_of_a_job():
    flags = {"source": "--source", "plugins": "--plugin"}
    assert [name for name in JobSettings.model_fields if f"`{flags.get(name, name)}" not in WHOLE] == []
