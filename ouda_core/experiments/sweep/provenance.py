"""The code and files behind a trial's components, so that an edit to any of them shows.

The imports are followed here because `modulefinder` crashes on a folder without `__init__.py`, and grimp
cannot start from a plugin file and stops at any file of a package that does not parse, imported or not.
"""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path

from ouda_core.config.plan import RunPlan
from ouda_core.interfaces.component import Component
from ouda_core.support.hashing import file_digest

_CORE = __name__.partition(".")[0]
_INSTALLED = {"site-packages", "dist-packages"}


class Provenance:
    """Reads each file once."""

    def __init__(self) -> None:
        self._digest = cache(file_digest)
        self._imports = cache(_own_imports)

    def of(self, plan: RunPlan) -> list[str]:
        method = plan.blueprint.method
        datasets = [data.dataset.component for data in (plan.source, *plan.targets, plan.test) if data]
        chosen = (plan.blueprint.backbone, plan.stream, *method.aligners, *method.memories, *plan.monitors)
        components: list[Component] = [each.component for each in chosen]
        files = {file for each in (*datasets, *components) for file in self._source_files(each)}
        # A data set counts by its samples; other components by the files that they name, such as weights.
        files |= {file for each in components for file in _named_files(each)}
        return sorted(map(self._digest, files))

    def _source_files(self, component: Component) -> Iterator[Path]:
        pending = [each.__module__ for each in type(component).__mro__ if issubclass(each, Component)]
        pending += _named_modules(component)
        seen = set()
        while pending:
            name = pending.pop()
            if name not in seen and (file := _file_of(name)):
                seen.add(name)
                pending += self._imports(name, file)
                yield file


def _named_files(component: Component) -> Iterator[Path]:
    for _, value in component.options:
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Path) and item.is_file():
                yield item


def _named_modules(component: Component) -> Iterator[str]:
    """Such as the module of a backbone's `factory: package.module:function`."""
    if getattr(component, "imports_code", False):
        yield from (
            value.partition(":")[0]
            for _, value in component.options
            if isinstance(value, str) and ":" in value
        )


def _file_of(module: str) -> Path | None:
    """Found without importing, so that an import inside a function counts too."""
    top, *inner = module.split(".")
    if top == _CORE:
        return None
    found = sys.modules.get(top) or find_spec(top)
    if inner:
        folders = getattr(found, "__path__", None) or getattr(found, "submodule_search_locations", None) or ()
        places = [Path(folder, *inner) for folder in folders]
        files = [file for place in places for file in (place / "__init__.py", place.with_suffix(".py"))]
    else:
        files = [Path(getattr(found, "__file__", None) or getattr(found, "origin", None) or "")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _own_imports(module: str, file: Path) -> list[str]:
    """What a module imports from its own package or from the user's files, but not from libraries."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            # `import a.b` also gives the names of `a`.
            names += [
                name for alias in node.names for name in accumulate(alias.name.split("."), "{}.{}".format)
            ]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    own = module.partition(".")[0]
    return [name for name in names if (top := name.partition(".")[0]) == own or not _is_library(top)]


def _is_library(top: str) -> bool:
    file = _file_of(top)
    return top in sys.stdlib_module_names or bool(file and _INSTALLED.intersection(file.parts))
