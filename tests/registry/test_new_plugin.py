"""`ouda new-plugin`, and the example package."""

import ast
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import ouda_core

EXAMPLE = Path(__file__).parents[2] / "plugins/ouda-example-memory"
NAMES = {"memory": "my-memory", "aligner": "moments_2", "discrepancy": "discrepancy", "validator": "lead"}


@pytest.fixture
def packages(ouda, workplace):
    for kind, name in NAMES.items():
        assert ouda("new-plugin", kind, name)[0] == 0
    return {kind: workplace / f"ouda-{name.replace('_', '-')}" for kind, name in NAMES.items()}


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("memroy", "mine", "did you mean `memory`?"),
        ("stream", "mine", "no template"),
        *(
            ("memory", name, "cannot name")
            for name in ("", "../up", "Mine", "2nd", "a--b", "a b", "é", "a\n")
        ),
        ("memory", "a" * 41, "up to 40"),
        ("memory", "null", "would not read"),
        ("memory", "sfd", "ouda already has"),
        ("aligner", "core", "`ouda_core` is already installed"),
    ],
)
def test_a_refusal_writes_nothing(ouda, workplace, kind, name, message):
    status, output = ouda("new-plugin", kind, name)
    assert (status, message in output) == (2, True)
    assert [each.name for each in workplace.iterdir()] == ["site"]


def test_an_existing_folder_is_left_alone(ouda, workplace):
    Path("ouda-mine").mkdir()
    Path("ouda-mine/README.md").write_text("mine")
    status, output = ouda("new-plugin", "memory", "mine")
    assert (status, "ouda-mine exists" in output) == (2, True)
    assert [each.read_text() for each in Path("ouda-mine").iterdir()] == ["mine"]


def test_no_package_asks_an_index_for_ouda(packages):
    for folder in (*packages.values(), EXAMPLE):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        assert (project["dependencies"], project.get("optional-dependencies")) == ([], None)


def test_the_example_is_short_and_uses_only_the_public_api():
    sources = [file.read_text() for file in EXAMPLE.glob("ouda_example_memory/*.py")]
    assert 0 < sum(len(source.splitlines()) for source in sources) < 60
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ouda"):
            assert node.module == "ouda_core"
            assert {each.name for each in node.names} <= set(ouda_core.__all__)


@pytest.mark.slow
def test_the_packages_install_list_pass_their_tests_and_run(ouda, packages, pip_install, vectors, workplace):
    example = shutil.copytree(EXAMPLE, workplace / "example")
    pip_install(*packages.values(), example)
    listing = [line.split()[:3] for line in ouda("list")[1].splitlines() if "broken" not in line]
    for kind, folder in packages.items():
        assert [kind, NAMES[kind], folder.name] in listing
        if kind == "validator":
            continue
        use = shlex.split((folder / "README.md").read_text().partition("ouda run demo")[2].splitlines()[0])
        assert ouda("run", *vectors, *use, "--out", kind)[0] == 0
        step = json.loads(Path(kind, "steps.jsonl").read_text().splitlines()[0])
        assert NAMES[kind] in step["losses"] | step.get("discrepancies", {})

    environment = os.environ | {"PYTHONPATH": str(workplace / "site")}
    listed = "from ouda_core.registry.catalogue import Registry; import sys; registry = Registry()"
    light = "assert registry.find('memory', 'my-memory') and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"{listed}; {light}"], env=environment, check=True)
    subprocess.run([sys.executable, "-m", "pytest", *packages.values(), example], env=environment, check=True)
