"""The docs against the code."""

import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from ouda_core.config.json_schema import config_schema
from ouda_core.config.plan import plan_run
from ouda_core.config.reading import open_config
from ouda_core.config.settings import Config, MethodSettings, OptimizerSettings
from ouda_core.registry.catalogue import Registry

ROOT = Path(__file__).parents[2]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
REGISTRY = Registry()
ALIGNERS, MEMORIES = ("dann", "cdan", "mcc"), ("sfd", "gmm", "ewc")
FIELD = ("eata", "sar", "cotta", "rotta", "roid", "lame", "shot", "neo", "deyo", "zerosiam")


def configs(page):
    """Sweep files, and configs that load a plugin file, have their own tests."""
    blocks = re.findall(r"(?ms)^ *```yaml\n(.*?)^ *```", PAGES[page])
    loaded = [YAML(typ="safe", pure=True).load(block) for block in blocks]
    return [each for each in loaded if not {"base", "tasks", "methods", "grid", "plugins"} & set(each)]


def test_every_yaml_block_is_a_config():
    validator = Draft202012Validator(config_schema(REGISTRY))
    found = [(page, config) for page in PAGES for config in configs(page)]
    assert found
    assert [(page, error.message) for page, config in found for error in validator.iter_errors(config)] == []


@pytest.mark.parametrize("page", ["concepts", "config", *(f"methods/{name}" for name in ALIGNERS + MEMORIES)])
def test_the_examples_run_on_small_data(page, vectors, run):
    small = {key: vectors[key] for key in ("source", "target", "backbone")}
    assert configs(f"docs/{page}.md")
    for config in configs(f"docs/{page}.md"):
        assert run(config | small, "method.iterations=1").result["drift"]["source"] > 0


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/streams.md",
        *(
            f"docs/methods/{name}.md"
            for name in (
                "moments",
                "prototypes",
                "runs",
                "feedback",
                "guard",
                "bank",
                "self-training",
                *FIELD,
            )
        ),
    ],
)
def test_the_other_examples_run_on_small_images(page, images, run):
    assert configs(page)
    for config in configs(page):
        targets = [images["target"]] * (len(config["target"]) if isinstance(config["target"], list) else 1)
        small = {"source": images["source"], "target": targets, "backbone": images["backbone"]}
        accuracy = run(config | small, "method.iterations=1", "backbone.iterations=60").result["accuracy"]
        # Chance is 33, and the source model gets 22 of the 24 images or more.
        assert min(accuracy["online"], accuracy["last"]) > 85


def test_the_example_of_views_runs_on_pictures_that_a_shift_does_not_change(made, images, run):
    (config,) = configs("docs/methods/views.md")
    small = {"source": str(made / "day"), "target": str(made / "day"), "backbone": images["backbone"]}
    assert run(config | small, "backbone.iterations=60").result["accuracy"]["last"] > 85


def test_the_overrides_of_the_config_page_work(vectors):
    section = PAGES["docs/config.md"].partition("## Overrides")[2].partition("\n## ")[0]
    overrides = re.findall(r"(?m)^\| `'?(.*?)'?` \|", section)
    assert len(overrides) > 5
    config = plan_run(open_config(vectors, overrides)).as_config()
    assert config["stream"] == {"name": "ordered", "batch_size": 1}
    assert [each["weight"] for each in config["method"]["aligners"] + config["method"]["memories"]] == [
        0.5,
        0.1,
        10,
    ]


def options_of(kind, name):
    return REGISTRY.load(kind, name).Options


@pytest.mark.parametrize(
    ("page", "heading", "model"),
    [
        ("config", "## Keys", Config),
        ("config", "## Method", MethodSettings),
        ("config", "### Optimizer", OptimizerSettings),
        ("config", "## Streams", options_of("stream", "epochs")),
        *(("backbones", "## Common options", options_of("backbone", each)) for each in ("features", "timm")),
        *(
            ("backbones", f"## `{name}`", options_of("backbone", name))
            for name in ("features", "cnn", "timm", "torchvision")
        ),
        *((f"methods/{name}", f"# `{name}`", options_of("aligner", name)) for name in ALIGNERS),
        *(
            (f"methods/{name}", f"# `{name}`", options_of("memory", name))
            for name in (*MEMORIES, "prototypes")
        ),
        ("methods/runs", "# `runs`", options_of("memory", "runs")),
        ("methods/feedback", "# `feedback`", options_of("memory", "feedback")),
        *(
            (f"methods/{name}", f"# `{name}`", options_of("memory", part))
            for name, part in {
                "cotta": "teacher",
                "rotta": "buffer",
                "lame": "laplacian",
                "neo": "centre",
                "deyo": "jigsaw",
                "shot": "centroids",
            }.items()
        ),
        ("methods/moments", "## Options", options_of("memory", "moments")),
    ],
)
def test_the_defaults_are_the_codes(page, heading, model):
    section = PAGES[f"docs/{page}.md"].partition(heading)[2].partition("\n#")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \|(?: `(.*?)`)? \|.*\|$", section)
    assert rows
    for name, written in rows:
        default = model.model_fields[name].get_default(call_default_factory=True)
        if written:
            assert YAML(typ="safe").load(written) == (
                list(default) if isinstance(default, tuple) else default
            ), name
        else:
            assert default in (None, [], OptimizerSettings()), name


def test_the_defaults_of_the_fields_parts_are_the_codes():
    for page in ("eata", "sar", "roid"):
        rows = re.findall(
            r"(?m)^\|(?: `([\w-]+)`)? \| `(\w+)` \|(?: `(.*?)` \|)?", PAGES[f"docs/methods/{page}.md"]
        )
        assert rows
        part = None
        for named, option, written in rows:
            part = named or part
            fields = options_of(
                "aligner" if part in REGISTRY.names("aligner") else "memory", part
            ).model_fields
            assert not written or YAML(typ="safe").load(written) == fields[option].default, option


def test_nothing_advises_installing_the_name_that_is_someone_elses():
    code = [*ROOT.glob("ouda_core/**/*.py"), *ROOT.glob("ouda_core/**/*.in"), *ROOT.glob("plugins/**/*.py")]
    texts = PAGES | {str(file): file.read_text(encoding="utf-8") for file in code}
    assert [name for name, text in texts.items() if re.search(r"""install ['"]?ouda\b(?!-)""", text)] == []
