"""The code and the commands of the guide to a memory, and of docs/plugins.md."""

import inspect
import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import griffe
import pytest

from ouda_core import Memory
from ouda_core.registry import hooks
from ouda_core.testing import check_component

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / name).read_text(encoding="utf-8") for name in ("guides/memory.md", "plugins.md"))
TUTORIAL, PACKAGING, OBSERVER = (
    [shlex.split(line) for line in block.splitlines()]
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.S)
)
CHEAP = ["backbone.iterations=10", "method.iterations=1", "stream.batch_size=600", "evaluate_every=0"]


@pytest.fixture(autouse=True)
def _files(workplace, monkeypatch):
    blocks = re.findall(r"```(?:python|yaml)\n(# (\S+)\n.*?)```", PAGE, re.S)
    assert len(blocks) == len(re.findall("```(?:python|yaml)", PAGE))
    for text, name in blocks:
        Path(name).write_text(text, encoding="utf-8")
    monkeypatch.syspath_prepend(workplace)


@pytest.fixture
def follow(ouda, pip_install):
    def run(program, *words):
        if program == "pip":
            return pip_install(words[-1])
        status, output = ouda(*words, *(CHEAP if words[0] == "run" else []))
        assert status == 0, output
        return output

    return run


def test_the_tutorial_ends_beside_sfd(follow):
    assert TUTORIAL[0][0] == "pytest"
    for command in TUTORIAL[1:]:
        follow(*command)
    ours, theirs = (json.loads(Path("runs", name, "result.json").read_text()) for name in ("centres", "sfd"))
    assert (ours["method"], ours["source_used"]) == ("mcc + centres", False)
    assert (theirs["method"], theirs["source_used"]) == ("mcc-sfd", True)
    assert ours["accuracy"]["source_only"] == theirs["accuracy"]["source_only"]


def test_the_check_passes_and_fails_as_shown(capsys):
    runpy.run_path("check.py")
    assert "no_hidden_state" in capsys.readouterr().out
    Path("hidden.py").write_text(Path("centres.py").read_text().replace("self.centres", "self._centres"))
    with pytest.raises(AssertionError) as failure:
        check_component(runpy.run_path("hidden.py")["Centres"])
    shown = re.search(r"```text\n(.*?)```", PAGE, re.S).group(1)
    assert " ".join(shown.split()) in " ".join(str(failure.value).split())


def test_the_observer_logs_each_step(follow):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    follow(*OBSERVER[0])
    steps = [json.loads(line) for line in Path("runs/watched/steps.jsonl").read_text().splitlines()]
    events = EventAccumulator("runs/watched/tensorboard").Reload().Scalars("mcc")
    assert [event.step for event in events] == [1, 2, 3]
    assert [event.value for event in events] == pytest.approx([step["losses"]["mcc"] for step in steps])


@pytest.mark.slow
def test_the_commands_that_start_other_programs(follow, workplace, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(workplace / "site"))
    outputs = [follow(*command) for command in PACKAGING if command[0] != "pytest"]
    # One process for both, because each costs the import of torch.
    tests = [command[1] for command in (*TUTORIAL, *PACKAGING) if command[0] == "pytest"]
    assert len(tests) == 2
    subprocess.run([sys.executable, "-m", "pytest", *tests], check=True)
    assert re.search(r"anchor +ouda-anchor +Say", outputs[-1])


def test_the_page_names_every_hook():
    assert [name for name in vars(hooks) if name.startswith("ouda_") and f"`{name}(" not in PAGE] == []


def test_the_loop_shows_every_hook_that_a_step_or_a_fit_calls():
    concepts = (DOCS / "concepts.md").read_text(encoding="utf-8")
    loop = concepts.partition("## The loop")[2].partition("\n## ")[0]
    calls = {name for name, member in vars(Memory).items() if inspect.isfunction(member)}
    assert {name for name in calls if name not in loop} <= {"exportable", "capacity", "has"}


def test_every_member_that_a_plugin_meets_has_a_docstring_for_the_reference():
    package = griffe.load("ouda_core", search_paths=[DOCS.parent])
    page = (DOCS / "api/components.md").read_text(encoding="utf-8")
    members = {
        f"{name}.{key}": package[name][key]
        for name, shown in re.findall(r"::: ouda_core\.([A-Z]\w+)\n(?:.* members: \[(.*)\])?", page)
        for key in (shown.split(", ") if shown else package[name].members)
    }
    plumbing = r".*\.(_.*|[Oo]ptions|forward)|NeighbourIndex\.(vectors|ids|centroids|restore)"
    bare = [key for key, each in members.items() if not (each.docstring or re.fullmatch(plumbing, key))]
    assert "Memory.refine" in members
    assert bare == []
