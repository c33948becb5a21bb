"""`ouda run`, `list`, `show`, `copy`, `check` and `schema`."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import ouda_core
from ouda_core.config.json_schema import config_schema
from ouda_core.config.plan import plan_run
from ouda_core.config.reading import open_config, to_yaml
from ouda_core.registry.catalogue import Registry


@pytest.fixture
def file(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(to_yaml(vectors))
    return "mine.yaml"


@pytest.mark.parametrize(("word", "expected"), [("list", "mcc-sfd"), ("--help", "schema")])
def test_listing_needs_neither_torch_nor_a_unicode_terminal(word, expected):
    code = "import sys; sys.modules['torch'] = None; from ouda_core.cli import main; main()"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-c", code, word], capture_output=True, env=environment)
    assert (done.returncode, done.stderr) == (0, b"")
    assert expected.encode() in done.stdout


def test_run_prints_the_accuracies_and_keeps_earlier_runs(ouda, file):
    status, output, _ = ouda("run", file)
    assert status == 0
    result = Path("runs/mine/result.json").read_text()
    rows = [line.split()[:2] for line in output.splitlines()]
    assert all([key, f"{value:.1f}"] in rows for key, value in json.loads(result)["accuracy"].items())
    before, after = (json.loads(result)["accuracy"][key] for key in ("source_only", "last"))
    assert re.search(rf"Before .* {before:.1f}% .*\nWhile .*\nAfter .* {after:.1f}%", output)
    assert output.endswith("ouda report runs/mine\n")
    assert ouda("run", file, "seed=1")[0] == 0
    assert Path("runs/mine-2/result.json").exists()
    status, _, errors = ouda("run", file, "seed=1", "--out", "runs/mine")
    assert (status, "--overwrite" in errors) == (2, True)
    assert Path("runs/mine/result.json").read_text() == result


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["list", "aligne"], "did you mean `aligner`?"),
        (["show", "mcc-sdf"], "did you mean `mcc-sfd`?"),
        (["copy", "dmeo"], "did you mean `demo`?"),
        (["run", "dmeo"], "neither a file nor a recipe: did you mean `demo`?"),
        (["run", "~no-such-user/run.yaml"], "neither a file nor a recipe"),
        (["run", "demo", "--resume"], "--resume needs --out"),
        (["check", "method=" + "x" * 300], "source: this key is required"),
        (["show", "\x1b[2J"], "`\\x1b[2J`"),
    ],
)
def test_bad_arguments(ouda, words, expected):
    status, _, errors = ouda(*words)
    assert status == 2
    assert expected in errors


def test_list_of_one_kind(ouda):
    status, output, _ = ouda("list", "memories")
    rows = [line.split() for line in output.splitlines()[2:] if not line.startswith(" ")]
    assert status == 0
    assert [row[:2] for row in rows] == [["memory", name] for name in Registry().names("memory")]


def test_show_gives_every_option(ouda, each_memory):
    status, output, _ = ouda("show", each_memory)
    assert status == 0
    first_words = {line.split()[0] for line in output.splitlines() if line.strip()}
    assert set(Registry().load("memory", each_memory).Options.model_fields) <= first_words


def test_show_gives_all_that_share_a_name(ouda):
    output = ouda("show", "mcc")[1]
    assert "aligner mcc" in output
    assert "method mcc" in output
    assert "(required)" in ouda("show", "table")[1]


def test_copy_overwrites_only_when_told(ouda, file):
    assert ouda("copy", "demo")[0] == 0
    assert open_config("demo.yaml").data == open_config("demo").data
    assert ouda("copy", "demo", file)[0] == 2
    assert "mcc-sfd" in Path(file).read_text()
    assert ouda("copy", "demo", file, "--overwrite")[0] == 0
    assert Path(file).read_text() == Path("demo.yaml").read_text()


def test_check_prints_the_resolved_config_and_trains_nothing(ouda, file, monkeypatch):
    monkeypatch.setenv("OUDA_CACHE", "cache")
    status, output, _ = ouda("check", file, "seed=4")
    assert status == 0
    assert [each.name for each in Path().iterdir()] == [file]
    Path("resolved.yaml").write_text(output)
    assert open_config("resolved.yaml").data == plan_run(open_config(file, ["seed=4"])).as_config()
    assert "Valid for `ouda fit`" in ouda("check", file, "target=null")[1]
    assert ouda("check", file, "method.adapt=last-stage")[0] == 2


def test_check_tries_a_weight_file(ouda, images):
    backbone = "backbone={name: timm, model: test_resnet, weights: missing.pt}"
    status, _, errors = ouda("check", f"source={images['source']}", backbone)
    assert status == 2
    assert "missing.pt cannot be read" in errors


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(config_schema(Registry()))


def test_the_schema_is_a_json_schema(ouda, validator):
    status, output, _ = ouda("schema")
    assert status == 0
    assert json.loads(output) == validator.schema
    Draft202012Validator.check_schema(validator.schema)


def test_the_schema_accepts_every_recipe(validator, each_recipe):
    validator.validate(open_config(each_recipe).data)


def test_the_schema_accepts_every_resolved_method(validator, images, each_method):
    validator.validate(plan_run(open_config(images, [f"method={each_method}", "monitor=[swd]"])).as_config())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("seed=1", "sede=1"),
        ("method=mcc-sfd", "method=mcc-sdf"),
        ("method.iterations=1", "method.iteration=1"),
        ("method.optimizer=adam", "method.optimizer.rate=1"),
        ("method.aligners=mcc", "method.aligners=mc"),
        ("method.aligners=[{name: mcc, temperature: 1}]", "method.aligners=[{name: dann, temperature: 1}]"),
        ("method.memories.sfd.weight=2", "method.memories.sfd.wieght=2"),
        ("method.memories.0.weight=2", "method.memories.sdf.weight=2"),
        ("backbone={bottleneck: 8}", "backbone={botleneck: 8}"),
        ("stream={name: epochs, epochs: 2}", "stream={name: ordered, epochs: 2}"),
        ("source={name: office31/amazon, root: data}", "source={name: office31/amazon, rot: data}"),
        ("source={path: a.csv, label: y}", "source={name: folder, path: a, label: y}"),
    ],
)
def test_the_schema_refuses_a_misspelling(validator, vectors, right, wrong):
    validator.validate(open_config(vectors, [right]).data)
    assert not validator.is_valid(open_config(vectors, [wrong]).data)


def test_the_version_is_the_projects(ouda):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert ouda_core.__version__ == project["version"]
    assert ouda("--version") == (0, f"ouda {project['version']}\n", "")
