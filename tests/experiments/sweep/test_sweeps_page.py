import re
import shlex
from pathlib import Path

from ouda_core.experiments.sweep.settings import Resources, SlurmSettings, SweepSettings

PAGE = (Path(__file__).parents[3] / "docs/sweeps.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_examples_run(project, ouda, listed, in_process):
    for example in reversed(blocks("yaml")):
        project(start=example)
        assert ouda("sweep", "sweep.yaml", "--check").status == 0
    for command in blocks("sh")[0].splitlines():
        assert ouda(*shlex.split(command)[1:], "backbone.iterations=10", "backbone.bottleneck=8").status == 0
    assert (len(listed("table")), len(listed("trial-run"))) == (16, 1)


def test_every_key_is_described():
    keys = [*SweepSettings.model_fields, *Resources.model_fields, *SlurmSettings.model_fields]
    assert [key for key in keys if f"`{key}`" not in PAGE] == []
