"""The entries of all installed plugins, and of plugin files that a config names."""

import hashlib
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from ouda_core.interfaces.errors import UserError, suggest
from ouda_core.registry import hooks
from ouda_core.registry.hooks import KINDS, PROJECT, Entry


@dataclass(frozen=True)
class Listed:
    """An entry, and the package or file that it comes from."""

    entry: Entry
    origin: str


class Registry:
    """A plugin that fails is recorded in `broken` and leaves the others working."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._manager = pluggy.PluginManager(PROJECT)
        self._manager.add_hookspecs(hooks)
        self._listed: dict[tuple[str, str], list[Listed]] = defaultdict(list)
        self.hook = self._manager.hook
        self.broken: dict[str, str] = {}
        for point in sorted(entry_points(group=PROJECT), key=lambda point: point.name):
            self._add(point.dist.name if point.dist else point.name, point.load)
        for file in dict.fromkeys(files):
            self._add(str(file), partial(_import_file, file))
            if str(file) in self.broken:
                raise UserError(f"the plugin {file} cannot be loaded: {self.broken[str(file)]}")

    def _add(self, origin: str, load: Callable[[], object]) -> None:
        plugin = None
        try:
            plugin = load()
            self._manager.register(plugin)
            self._manager.check_pending()
            if not self._manager.get_hookcallers(plugin):
                raise ValueError("it has no function marked `@hookimpl`, such as `ouda_register`")
            others = self._manager.get_plugins() - {plugin}
            answers = self._manager.subset_hook_caller("ouda_register", others)()
            entries = [_checked(entry) for answer in answers for entry in answer]
        except (Exception, SystemExit) as error:
            self.broken[origin] = _cause(error)
            if plugin is not None and self._manager.is_registered(plugin):
                self._manager.unregister(plugin)
            return
        for entry in entries:
            self._listed[entry.kind, entry.name].append(Listed(entry, origin))

    def listed(self, kind: str | None = None) -> list[Listed]:
        """Every entry, or those of one kind, without importing any."""
        found = [item for items in self._listed.values() for item in items]
        return [item for each in KINDS if kind in (None, each) for item in found if item.entry.kind == each]

    def names(self, kind: str) -> list[str]:
        return [name for each, name in self._listed if each == kind]

    def find(self, kind: str, name: str) -> Listed:
        found = self._listed.get((kind, name), [])
        if len(found) > 1:
            origins = " and ".join(item.origin for item in found)
            raise UserError(f"the {kind} `{name}` is registered by both {origins}: rename or remove one")
        if not found:
            raise UserError(self._why_missing(kind, name))
        return found[0]

    def load(self, kind: str, name: str) -> Any:
        """The entry's target, imported if it was given as text."""
        listed = self.find(kind, name)
        if not isinstance(listed.entry.target, str):
            return listed.entry.target
        try:
            return pkgutil.resolve_name(listed.entry.target)
        except (Exception, SystemExit) as error:
            raise UserError(f"the {kind} `{name}` from {listed.origin} is broken: {_cause(error)}") from error

    def _why_missing(self, kind: str, name: str) -> str:
        other_kinds = [each for each, known in self._listed if known == name]
        hint = f"it is listed under {other_kinds[0]}" if other_kinds else suggest(name, self.names(kind))
        broken = [f"The plugin {origin} is broken: {cause}" for origin, cause in self.broken.items()]
        return "\n".join([f"there is no {kind} `{name}`: {hint}", *broken])


def _checked(entry: object) -> Entry:
    if not isinstance(entry, Entry):
        raise TypeError(f"`ouda_register` must return a list of `Entry`, but it holds {entry!r}")
    if entry.kind not in KINDS:
        raise ValueError(f"`{entry.name}` has the unknown kind `{entry.kind}`: {suggest(entry.kind, KINDS)}")
    return entry


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _import_file(file: Path) -> ModuleType:
    # Named by content and compiled from source, so that an edit is never hidden by an earlier import.
    source = file.read_bytes()
    name = "ouda_plugin_" + hashlib.sha256(bytes(file.resolve()) + source).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
