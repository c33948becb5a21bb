"""No link of the docs is dead, and no option is left out of them."""

import inspect
import re
from pathlib import Path

import pytest

from ouda_core.config.settings import Config, MethodSettings, OptimizerSettings
from ouda_core.registry.catalogue import Registry

ROOT = Path(__file__).parents[2]
DOCS = sorted(ROOT.glob("docs/**/*.md"))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    dead = []
    for page in [*ROOT.glob("*.md"), *DOCS]:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
            path, _, anchor = link.partition("#")
            file = page.parent / path if path else page
            if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file)):
                dead.append(f"{page.name}: {link}")
    assert dead == []


def undocumented(model, pages):
    named = {
        word
        for page in pages
        for span in re.findall(r"`([^`\n]+)`", page)
        for word in re.findall(r"\w+", span)
    }
    # The config reference explains the `weight` that every part has.
    return sorted(set(model.model_fields) - named - {"weight"})


@pytest.mark.parametrize("kind", ["aligner", "memory", "stream", "backbone"])
def test_every_option_is_named_on_a_page_that_names_its_component(kind):
    registry, pages, missing = Registry(), [prose(page) for page in DOCS], {}
    for name in registry.names(kind):
        if inspect.isclass(component := registry.load(kind, name)):
            missing[name] = undocumented(component.Options, [page for page in pages if f"`{name}`" in page])
    assert {name: options for name, options in missing.items() if options} == {}


@pytest.mark.parametrize("model", [Config, MethodSettings, OptimizerSettings])
def test_every_key_is_in_the_config_reference(model):
    assert undocumented(model, [prose(ROOT / "docs/config.md")]) == []
