"""The code and files behind a trial's components, so that an edit to any of them shows."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

from ouda_core.config.plan import RunPlan
from ouda_core.interfaces.component import Component

_CORE = __name__.partition(".")[0]
_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")}


class Provenance:
    """Reads each file once."""

    def __init__(self) -> None:
        self._digests: dict[Path, str] = {}
        self._imports: dict[str, list[str]] = {}

    def of(self, plan: RunPlan) -> list[str]:
        method = plan.blueprint.method
        datasets = [data.dataset.component for data in (plan.source, *plan.targets, plan.test) if data]
        chosen = (plan.blueprint.backbone, plan.stream, *method.aligners, *method.memories, *plan.monitors)
        components: list[Component] = [each.component for each in chosen]
        files = {file for each in (*datasets, *components) for file in self._source_files(each)}
        # A data set counts by its samples; other components by the files that they name, such as weights.
        files |= {file for each in components for file in _named_files(each)}
        return sorted(map(self._digest, files))

    def _digest(self, file: Path) -> str:
        if file not in self._digests:
            with file.open("rb") as stream:
                self._digests[file] = hashlib.file_digest(stream, "sha256").hexdigest()
        return self._digests[file]

    def _source_files(self, component: Component) -> Iterator[Path]:
        pending = [each.__module__ for each in type(component).__mro__ if issubclass(each, Component)]
        seen = set()
        while pending:
            name = pending.pop()
            if name not in seen and (file := _file_of(name)):
                seen.add(name)
                if name not in self._imports:
                    self._imports[name] = list(_own_imports(name, file))
                pending += self._imports[name]
                yield file


def _named_files(component: Component) -> Iterator[Path]:
    for _, value in component.options:
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Path) and item.is_file():
                yield item


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    is_source = file and file.endswith(".py") and module.partition(".")[0] != _CORE
    return Path(str(file)) if is_source else None


def _own_imports(module: str, file: Path) -> Iterator[str]:
    """What a module imports from its own package or from the user's files, but not from libraries."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (sys.modules[module].__package__ or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), sys.modules[module].__package__)
            names = [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        for name in names:
            if imported := _file_of(name):
                is_own = name.partition(".")[0] == module.partition(".")[0]
                is_library = "site-packages" in imported.parts or _INSTALLED.intersection(imported.parents)
                if is_own or not is_library:
                    yield name
