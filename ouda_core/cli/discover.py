"""`ouda list`, `show`, `copy` and `schema`."""

import inspect
import json
import pkgutil
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

from ouda_core.cli.arguments import Overwrite, PluginFiles
from ouda_core.cli.output import print_table, say
from ouda_core.registry.catalogue import Listed, Registry
from ouda_core.registry.hooks import KINDS, PROJECT
from ouda_core.support.errors import UserError, suggest

app = typer.Typer()


@app.command("list")
def list_entries(
    kind: Annotated[str | None, typer.Argument(help=f"One of {', '.join(KINDS)}.")] = None,
    plugin: PluginFiles = None,
) -> None:
    """List what is registered, and where it comes from."""
    plurals = {f"{each[:-1]}ies" if each.endswith("y") else f"{each}s": each for each in KINDS}
    kind = plurals.get(kind or "", kind)
    if kind not in (None, *KINDS):
        raise UserError(f"there is no kind `{kind}`: {suggest(str(kind), KINDS)}")
    registry = Registry(plugin or ())
    rows = [
        (each.entry.kind, each.entry.name, each.origin, _summary(registry, each))
        for each in registry.listed(kind)
    ]
    rows += [("plugin", "", origin, f"broken: {cause}") for origin, cause in registry.broken.items()]
    print_table(("kind", "name", "from", "summary"), rows)


def _summary(registry: Registry, listed: Listed) -> str:
    entry = listed.entry
    try:
        registry.find(entry.kind, entry.name)
        # Importing the built-ins would load torch; other packages' entries are tried.
        if listed.origin != PROJECT and isinstance(entry.target, str):
            pkgutil.resolve_name(entry.target)
    except UserError as error:
        return f"broken: {error}"
    except (Exception, SystemExit) as error:
        return f"broken: {type(error).__name__}: {error}"
    return entry.summary


@app.command()
def show(name: str, plugin: PluginFiles = None) -> None:
    """Describe everything registered under a name, with its options."""
    registry = Registry(plugin or ())
    found = [each for each in registry.listed() if each.entry.name == name]
    if not found:
        raise UserError(
            f"nothing is called `{name}`: {suggest(name, {e.entry.name for e in registry.listed()})}"
        )
    for listed in found:
        entry = listed.entry
        say(f"{entry.kind} {entry.name}, from {listed.origin}: {entry.summary}")
        if entry.paper:
            say(f"Paper: {entry.paper}")
        say("")
        is_built_in = listed.origin == PROJECT
        _show_target(registry.load(entry.kind, registry.built_in(entry.kind, name) if is_built_in else name))
        say("")


def _show_target(target: Any) -> None:
    from ouda_core.config.reading import to_yaml

    if isinstance(target, Path):
        say(target.read_text(encoding="utf-8"))
    elif isinstance(target, dict):
        say(to_yaml(target))
    else:
        say(inspect.cleandoc(target.__doc__ or "") + "\n")
        if hasattr(target, "Options"):
            options = target.Options.model_json_schema()
            required = options.get("required", ())
            rows = [
                (name, "(required)" if name in required else _default(each), _meaning(each))
                for name, each in options["properties"].items()
            ]
            print_table(("option", "default", "meaning"), rows)


def _default(option: dict[str, Any]) -> str:
    return json.dumps(option["default"]).strip('"') if "default" in option else ""


def _meaning(option: dict[str, Any]) -> str:
    choices = f" One of {', '.join(map(str, option['enum']))}." if "enum" in option else ""
    return " ".join((option.get("description", "") + choices).split())


@app.command()
def copy(
    recipe: str,
    file: Annotated[Path | None, typer.Argument(help="By default RECIPE.yaml.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Copy a recipe to a file, to start from."""
    original = Registry().find("recipe", recipe).entry.target
    file = file or Path()
    file = file / f"{recipe}.yaml" if file.is_dir() else file
    if file.exists() and not overwrite:
        raise UserError(f"{file} exists: name another file, or add --overwrite")
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(original, file)
    say(f"Wrote {file}")


@app.command()
def schema(plugin: PluginFiles = None) -> None:
    """Print a JSON Schema of configs, for editors."""
    from ouda_core.config.json_schema import config_schema

    say(json.dumps(config_schema(Registry(plugin or ())), indent=2))
