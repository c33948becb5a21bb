"""The entries of all installed plugins, and of plugin files that a config names."""

import hashlib
import logging
import os
import pkgutil
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from ouda_core.registry import hooks
from ouda_core.registry.hooks import KINDS, PROJECT, Entry
from ouda_core.support.errors import UserError, suggest

BUILT_IN = f"{PROJECT}:"


@dataclass(frozen=True)
class Listed:
    """An entry, and the package or file that it comes from."""

    entry: Entry
    origin: str


class Observers:
    """Tells each plugin on its own. An observer that raises is reported once, and the run goes on."""

    def __init__(self) -> None:
        self._callers: list[tuple[str, pluggy.HookCaller]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """Modules cannot be copied, so a copy of an adapter is not observed."""
        return Observers, ()

    def add(self, origin: str, caller: pluggy.HookCaller) -> None:
        self._callers.append((origin, caller))

    def listen_to(self, hook: str) -> bool:
        return any(caller.name == hook for _, caller in self._callers)

    def tell(self, hook: str, **arguments: Any) -> None:
        for origin, caller in [each for each in self._callers if each[1].name == hook]:
            try:
                caller(**deepcopy(arguments))
            except (Exception, SystemExit) as error:
                self._callers.remove((origin, caller))
                cause = _cause(error, origin)
                message = (
                    f"Warning: `{hook}` of {origin} failed, and is not called again in this run: {cause}"
                )
                logging.getLogger(PROJECT).warning(message)


class Registry:
    """A plugin goes before a built-in. One that fails is recorded in `broken`, and the others work."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._listed: dict[tuple[str, str], list[Listed]] = defaultdict(list)
        self.files = files = [*files]
        self.observers = Observers()
        self.broken: dict[str, str] = {}
        for point in sorted(entry_points(group=PROJECT), key=lambda each: (each.name != PROJECT, each.name)):
            self._add(point.dist.name if point.dist else point.name, point.load)
        for file in {os.path.realpath(each): each for each in files}.values():
            self._add(str(file), partial(_import_file, file))
            if str(file) in self.broken:
                raise UserError(f"the plugin {file} cannot be loaded: {self.broken[str(file)]}")

    def _add(self, origin: str, load: Callable[[], object]) -> None:
        # A manager for each plugin, so that a failing one leaves nothing behind for the others to trip on.
        manager = pluggy.PluginManager(PROJECT)
        manager.add_hookspecs(hooks)
        try:
            manager.register(plugin := load())
            manager.check_pending()
            callers = manager.get_hookcallers(plugin)
            if not callers:
                raise ValueError("it has no function marked `@hookimpl`, such as `ouda_register`")
            register = manager.hook.ouda_register
            entries = _checked(register()) if register in callers else []
        except (Exception, SystemExit) as error:
            self.broken[origin] = _cause(error, origin)
            return
        for entry in entries:
            self._listed[entry.kind, entry.name].append(Listed(entry, origin))
        for caller in callers:
            self.observers.add(origin, caller)

    def listed(self, kind: str | None = None) -> list[Listed]:
        """Every entry, or those of one kind, without importing any."""
        found = [item for items in self._listed.values() for item in items]
        return [item for each in KINDS if kind in (None, each) for item in found if item.entry.kind == each]

    def names(self, kind: str) -> list[str]:
        own = [name for each, name in self._listed if each == kind]
        return list(dict.fromkeys(each for name in own for each in (self.built_in(kind, name), name)))

    def rivals(self, kind: str, name: str) -> list[Listed]:
        """All that a name may mean. A discrepancy stands in for an aligner, but displaces none."""
        found = self._listed.get((kind, name), [])
        if kind != "aligner" or any(each.origin == PROJECT for each in found):
            return found
        others = self._listed.get(("discrepancy", name), [])
        return found + [each for each in others if not found or each.origin == PROJECT]

    def find(self, kind: str, name: str) -> Listed:
        found = self.rivals(kind, name)
        found = [each for each in found if each.origin != PROJECT] or found
        if not found and name.startswith(BUILT_IN):
            rivals = self.rivals(kind, name.removeprefix(BUILT_IN))
            found = [each for each in rivals if each.origin == PROJECT]
        if len(found) > 1:
            origins = " and ".join(item.origin for item in found)
            raise UserError(f"the {kind} `{name}` is registered by both {origins}: rename or remove one")
        if not found:
            raise UserError(self._why_missing(kind, name))
        return found[0]

    def built_in(self, kind: str, name: str) -> str:
        """What to call a built-in: its name, or `ouda:name` if it has given way to a plugin's entry."""
        rivals = self.rivals(kind, name)
        gave_way = len(rivals) > 1 and any(each.origin == PROJECT for each in rivals)
        return BUILT_IN + name if gave_way else name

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
        names = dict.fromkeys(self.names(kind) + (self.names("discrepancy") if kind == "aligner" else []))
        hint = f"it is listed under {other_kinds[0]}" if other_kinds else suggest(name, names)
        if not other_kinds and not hint.endswith("?"):
            hint += ". If it comes from a plugin, install its package or name its file"
        broken = [f"The plugin {origin} is broken: {cause}" for origin, cause in self.broken.items()]
        return "\n".join([f"there is no {kind} `{name}`: {hint}", *broken])


def _checked(answers: list[Any]) -> list[Entry]:
    if not answers or not isinstance(answers[0], Iterable):
        found = answers[0] if answers else None
        raise TypeError(f"`ouda_register` must return a list of `Entry`, but it returns {found!r}")
    entries = [entry for answer in answers for entry in answer]
    for entry in entries:
        if not isinstance(entry, Entry):
            raise TypeError(f"`ouda_register` must return a list of `Entry`, but it holds {entry!r}")
        if not all(isinstance(text, str) for text in (entry.kind, entry.name, entry.summary, entry.paper)):
            raise TypeError(f"write `Entry(kind, name, target, summary)`, all text but the target: {entry!r}")
        if entry.kind not in KINDS:
            raise ValueError(
                f"`{entry.name}` has the unknown kind `{entry.kind}`: {suggest(entry.kind, KINDS)}"
            )
    return entries


def _cause(error: BaseException, file: str = "") -> str:
    """With the line, if the error passed through the plugin file."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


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
