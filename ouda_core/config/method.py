"""A method: named compositions are expanded, changes applied, and defaults settled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.document import Key, name_of
from ouda_core.config.settings import MethodSettings
from ouda_core.config.validation import validated
from ouda_core.interfaces.errors import suggest
from ouda_core.interfaces.facts import Facts
from ouda_core.interfaces.method import Aligner, Memory

KEY = ("method",)
_LISTS = ("aligners", "memories")


@dataclass(frozen=True)
class Method:
    names: tuple[str, ...]
    """The registered names that led here, such as ("auto", "track"); empty for a plain composition."""
    settings: MethodSettings
    aligners: list[Chosen[Aligner]]
    memories: list[Chosen[Memory]]

    @property
    def label(self) -> str:
        parts = [each.name for each in (*self.aligners, *self.memories)]
        return " → ".join(self.names) or " + ".join(parts) or "no adaptation"

    def memories_with(self, hook: str) -> list[Chosen[Memory]]:
        return [each for each in self.memories if each.component.has(hook)]

    @property
    def descends(self) -> bool:
        has_loss = self.aligners or self.memories_with("penalty") or self.memories_with("recall")
        return bool(has_loss) and self.settings.iterations > 0

    @property
    def uses_source(self) -> bool:
        """Whether source batches are drawn on the stream."""
        if self.settings.source_free or not self.descends:
            return False
        return not self.memories_with("recall") or any(each.component.needs_source for each in self.memories)

    @property
    def has_reference(self) -> bool:
        return bool(self.memories_with("recall")) or not self.settings.source_free

    @property
    def views(self) -> int:
        return max((each.component.views for each in self.aligners), default=0)

    def as_config(self) -> dict[str, Any]:
        """The composition in full, so that it stays the same whatever its names come to mean."""
        return self.settings.model_dump(mode="json") | {
            "aligners": [each.as_config() for each in self.aligners],
            "memories": [each.as_config() for each in self.memories],
        }


def resolve_method(resolver: Resolver, value: Any, facts: Facts) -> Method:
    written = resolver.mapping(value, KEY)
    if not any(isinstance(written.get(key), list | str) for key in _LISTS):
        written.setdefault("name", "auto")
    names, composition = _expand(resolver, written, facts, ())
    settings = validated(MethodSettings, composition, resolver.document, KEY)
    method = Method(
        names,
        settings,
        [
            resolver.component(Aligner, item, _key("aligners", index, item, written))  # type: ignore[type-abstract]
            for index, item in enumerate(settings.aligners)
        ],
        [
            resolver.component(Memory, item, _key("memories", index, item, written))
            for index, item in enumerate(settings.memories)
        ],
    )
    trained = {"none": "norm", "head": "none"}.get(str(facts.trained), facts.trained)
    defaults = {
        "adapt": settings.adapt or (trained if method.descends else "none"),
        "head": settings.head or ("train" if method.descends and method.has_reference else "frozen"),
    }
    return Method(names, settings.model_copy(update=defaults), method.aligners, method.memories)


def _key(kind: str, index: int, item: Any, written: Mapping[str, Any]) -> Key:
    """A change to a named method addresses its items by name."""
    by_name = isinstance(written.get(kind), Mapping) and name_of(item) in written[kind]
    return (*KEY, kind, name_of(item) if by_name else index)


def _expand(
    resolver: Resolver, written: Mapping[str, Any], facts: Facts, names: tuple[str, ...]
) -> tuple[tuple[str, ...], dict[str, Any]]:
    changes = dict(written)
    base: dict[str, Any] = {}
    if (name := changes.pop("name", None)) is not None:
        if name in names:
            raise resolver.document.error(KEY, f"the method `{name}` is defined by itself")
        target = resolver.load("method", name, KEY)
        named = resolver.mapping(target(facts) if callable(target) else target, KEY)
        names, base = _expand(resolver, named, facts, (*names, name))
    for key, change in changes.items():
        if key in _LISTS and isinstance(change, Mapping):
            base[key] = _patched(resolver, base.get(key, []), change, (*KEY, key))
        elif key in _LISTS and isinstance(change, str):
            base[key] = [change]
        elif key == "optimizer":
            base[key] = base.get(key, {}) | resolver.mapping(change, (*KEY, key))
        else:
            base[key] = change
    return names, base


def _patched(resolver: Resolver, items: list[Any], changes: Mapping[str, Any], key: Key) -> list[Any]:
    patched = [resolver.mapping(item, key) for item in items]
    names = [item["name"] for item in patched]
    for slot, change in changes.items():
        index = names.index(slot) if slot in names else int(slot) if slot.isdecimal() else len(names)
        if index >= len(names):
            hint = suggest(slot, names) if names else "write a list, such as [first, {name: second}]"
            raise resolver.document.error((*key, slot), f"the method has no `{slot}` to change: {hint}")
        patched[index] |= resolver.mapping(change, (*key, slot))
    return patched
