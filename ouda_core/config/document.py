"""A config as plain data that remembers where each key was set."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ouda_core.support.errors import UserError, suggest

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Origin:
    """Where a value was set: `label` for messages, and the `folder` that its relative paths start from."""

    label: str = ""
    folder: Path = field(default_factory=Path.cwd)


@dataclass
class Document:
    data: dict[str, Any]
    origins: dict[Key, Origin] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Mapping[str, Any], label: str = "") -> "Document":
        return cls(deepcopy(dict(data)), {(): Origin(label)})

    def origin(self, key: Key) -> Origin:
        for length in range(len(key), -1, -1):
            if key[:length] in self.origins:
                return self.origins[key[:length]]
        return Origin()

    def error(self, key: Key, message: str) -> UserError:
        parts = [self.origin(key).label, ".".join(map(str, key)), message]
        return UserError(": ".join(part for part in parts if part))

    def path(self, key: Key, path: str | Path) -> Path:
        """The absolute form of a path that was given at `key`."""
        try:
            full = self.origin(key).folder / Path(path).expanduser()
            # A link to a file keeps its name: the suffix says what it holds, and its target may have none.
            return full.parent.resolve() / full.name if full.is_file() else full.resolve()
        except (RuntimeError, OSError, ValueError) as error:
            raise self.error(key, f"`{path}` is not a usable path: {error}") from error

    def with_values(self, values: Iterable[tuple[str, Any, Origin]]) -> "Document":
        """A copy with dotted keys set. Shorter keys go first, so that no value erases a finer one."""
        changed = deepcopy(self)
        for dotted, value, origin in sorted(values, key=lambda item: item[0].count(".")):
            changed._set(dotted, deepcopy(value), origin)
        return changed

    def _set(self, dotted: str, value: Any, origin: Origin) -> None:
        *parents, last = dotted.split(".")
        holder: Any = self.data
        key: Key = ()
        for part in parents:
            slot = _slot(holder, part, dotted)
            key = (*key, slot)
            if isinstance(holder, dict) and holder.get(slot) is None:
                holder[slot] = {}
                self.origins[key] = origin
            elif not isinstance(holder[slot], dict | list):
                holder[slot] = {"name": holder[slot]}
            holder = holder[slot]
        slot = _slot(holder, last, dotted)
        holder[slot] = value
        key = (*key, slot)
        self.origins = {known: place for known, place in self.origins.items() if known[: len(key)] != key}
        self.origins[key] = origin


def name_of(item: Any) -> Any:
    """The name of a component, whether it is written bare or as a mapping."""
    return item.get("name") if isinstance(item, Mapping) else item


def _slot(holder: dict[str, Any] | list[Any], part: str, dotted: str) -> str | int:
    """An item of a list is addressed by its name or by its position."""
    if isinstance(holder, dict):
        return part
    names = [str(name_of(item)) for item in holder]
    if part in names:
        return names.index(part)
    if part.isdecimal() and int(part) < len(holder):
        return int(part)
    raise UserError(f"{dotted}: the list has no item `{part}`: {suggest(part, names)}")
