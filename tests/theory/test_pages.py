"""The theory page, the guide to a metric and two method pages say what the code does."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from ouda_core.registry.catalogue import Registry
from ouda_core.testing import check_metric

ROOT = Path(__file__).parents[2]
THEORY = "".join(
    (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("theory.md", "guides/metric.md")
)
REGISTRY = Registry()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


EXAMPLES = blocks(THEORY, "python")


def run(example, folder):
    script = folder / "example.py"
    script.write_text(example, encoding="utf-8")
    return runpy.run_path(str(script))


@pytest.mark.parametrize(
    "example", [each for each in EXAMPLES if "squared_means" not in each], ids=lambda _: ""
)
def test_example_runs(example, tmp_path):
    for name, value in run(example, tmp_path).items():
        if name.startswith("test_"):
            value()


def test_the_wrong_metric_gets_the_report_that_the_page_shows(tmp_path):
    (example,) = (each for each in EXAMPLES if "squared_means" in each)
    with pytest.raises(AssertionError) as caught:
        run(example, tmp_path)

    # Which of the equally small counter-examples comes up depends on the release of hypothesis.
    def outline(text):
        return re.sub(r"-?\d+(\.\d+)?", "#", text.strip())

    assert outline(f"AssertionError: {caught.value}") == outline(blocks(THEORY, "text")[0])


def test_the_guides_plugin_watches_a_run(cli):
    (plugin,) = (each for each in EXAMPLES if each.startswith("# gap.py"))
    Path("gap.py").write_text(plugin, encoding="utf-8")
    check_metric(runpy.run_path("gap.py")["MeanGap"], examples=20)
    cli(*shlex.split(blocks(THEORY, "sh")[0])[1:], "backbone.iterations=5", "stream.samples=36")
    assert json.loads(Path("runs/gap/steps.jsonl").read_text())["discrepancies"]["mean-gap"] > 0


def test_the_table_of_axioms_is_what_the_discrepancies_claim():
    columns = ["non-negativity", "symmetry", "identity", "triangle", "permutation"]
    assert f"| {' | '.join(columns)} |" in THEORY
    rows = re.findall(r"^\| `([\w-]+)` \|([^|]*)\|((?: (?:yes|no) \|){5})$", THEORY, re.MULTILINE)
    for name, options, cells in rows:
        options = YAML(typ="safe").load("{" + ", ".join(re.findall("`(.*?)`", options)) + "}")
        shown = {axiom for axiom, cell in zip(columns, cells.split()[::2], strict=True) if cell == "yes"}
        assert REGISTRY.load("discrepancy", name)(**options).axioms == shown, (name, options)
    built_in = {each.entry.name for each in REGISTRY.listed("discrepancy") if each.origin == "ouda"}
    assert {name for name, _, _ in rows} == built_in


def test_the_tests_that_the_page_names_exist():
    source = "".join(file.read_text(encoding="utf-8") for file in Path(__file__).parent.glob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", THEORY))
    assert named
    assert named <= set(re.findall(r"def (test_\w+)", source))


@pytest.mark.parametrize("name", ["swd", "sinkhorn"])
def test_a_method_page_lists_the_options_and_their_defaults(name):
    page = (ROOT / f"docs/methods/{name}.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"^\| `(\w+)` \| `(.*?)` \|", page, re.MULTILINE))
    defaults = REGISTRY.load("aligner", name)().options.model_dump()
    assert shown == {key: str(value) for key, value in defaults.items()}
