"""The API reference lists every public name, and its examples run."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import ouda_core
import ouda_core.testing

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (ouda_core, ouda_core.testing)
    for name in module.__all__
}
METHODS = [
    getattr(ouda_core.Adapter, name)
    for name, member in vars(ouda_core.Adapter).items()
    if name[0] != "_" and not isinstance(member, property)
]


def run_examples(*things):
    """They share their variables."""
    names, runner = {}, doctest.DocTestRunner()
    for thing in things:
        examples = doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__name__, None, None)
        assert runner.run(examples, clear_globs=False).failed == 0
        names = examples.globs


def test_the_reference_lists_every_public_name():
    pages = (Path(__file__).parents[2] / "docs/api").glob("*.md")
    listed = [name for page in pages for name in re.findall(r"(?m)^::: (.*)", page.read_text("utf-8"))]
    assert sorted(listed) == sorted(PUBLIC)


def test_every_call_explains_its_arguments_and_has_an_example():
    for call in [*METHODS, *filter(inspect.isfunction, PUBLIC.values())]:
        explained = re.findall(r"(?m)^ +\*?(\w+): ", call.__doc__)
        assert set(inspect.signature(call).parameters) - {"self"} <= set(explained), call
        assert ">>> " in call.__doc__, call


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>> " in thing.__doc__])
def test_the_examples_of_a_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(PUBLIC[name])


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(each, marks=[pytest.mark.slow] * ("onnx" in each.__name__), id=each.__name__)
        for each in METHODS
    ],
)
def test_the_examples_of_a_method(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(ouda_core.Adapter, method)
