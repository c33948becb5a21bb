"""A method: named compositions are expanded, changes applied, and defaults settled."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.document import Key, name_of
from ouda_core.config.settings import MethodSettings
from ouda_core.config.validation import validated
from ouda_core.interfaces.facts import Facts
from ouda_core.interfaces.method import Aligner, Memory
from ouda_core.registry.catalogue import BUILT_IN
from ouda_core.registry.hooks import PROJECT
from ouda_core.support.errors import suggest

KEY = ("method",)
_LISTS = ("aligners", "memories")
_EARLIER = "earlier"
"""In a named method, the name of its earlier form, so that changes that were written for it still apply."""


@dataclass(frozen=True)
class Method:
    names: tuple[str, ...]
    """The registered names that led here, such as ("auto", "track"); empty for a plain composition."""
    settings: MethodSettings
    aligners: list[Chosen[Aligner]]
    memories: list[Chosen[Memory]]
    earlier: str | None = None
    """The name of what these names once stood for."""

    @property
    def parts(self) -> list[Chosen[Aligner] | Chosen[Memory]]:
        return [*self.aligners, *self.memories]

    @property
    def label(self) -> str:
        parts = [each.name for each in self.parts]
        return " → ".join(self.names) or " + ".join(parts) or "no adaptation"

    def memories_with(self, hook: str) -> list[Chosen[Memory]]:
        return [each for each in self.memories if each.component.has(hook)]

    @cached_property
    def descends(self) -> bool:
        has_loss = self.aligners or self.memories_with("penalty") or self.memories_with("recall")
        return bool(has_loss) and self.settings.iterations > 0

    @property
    def adapts(self) -> bool:
        return bool(self.descends or self.memories) or self.settings.statistics != "source"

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

    @cached_property
    def needs_inputs(self) -> bool:
        """Whether a step needs the batch as it came, and not only the trunk's output."""
        transforms = any(each.component.transforms_pictures for each in self.parts)
        return bool(self.views or transforms or self.memories_with("replay_inputs"))

    def as_config(self) -> dict[str, Any]:
        """The composition in full, so that it stays the same whatever its names come to mean."""
        return self.settings.model_dump(mode="json") | {
            "aligners": [each.as_config() for each in self.aligners],
            "memories": [each.as_config() for each in self.memories],
        }


def resolve_method(resolver: Resolver, value: Any, facts: Facts) -> Method:
    written = resolver.mapping(value, KEY)
    if written.get("name") is None and not any(_is_list(written.get(key)) for key in _LISTS):
        written["name"] = "auto"
    names, composition = _expand(resolver, written, facts, ())
    earlier = composition.pop(_EARLIER, None)
    if any(isinstance(written.get(key), list | str) for key in _LISTS):
        names = ()  # With other components it is no longer the method of that name.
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
    adapt = settings.adapt or (trained if method.descends else "none")
    defaults = {
        "adapt": adapt,
        "statistics": settings.statistics or ("batch" if method.descends and adapt != "none" else "source"),
        "head": settings.head or ("train" if method.descends and method.has_reference else "frozen"),
    }
    return Method(names, settings.model_copy(update=defaults), method.aligners, method.memories, earlier)


def with_built_ins(
    resolver: Resolver, composition: Mapping[str, Any], but: Container[str] = ()
) -> dict[str, Any]:
    """The same parts, named so that no plugin stands in for one. `but` lists exceptions, as "KIND NAME"."""

    def pinned(kind: str, item: Any) -> dict[str, Any]:
        part = resolver.mapping(item, KEY)
        if f"{kind} {part['name']}" in but:
            return part
        return part | {"name": resolver.registry.built_in(kind, part["name"])}

    named = pinned("method", composition) if "name" in composition else dict(composition)
    return named | {
        key: [pinned(kind, item) for item in composition[key]]
        for key, kind in zip(_LISTS, ("aligner", "memory"), strict=True)
        if key in composition
    }


def _is_list(written: Any) -> bool:
    """A lone component counts as a list of one. Any other mapping changes the items of a named method."""
    return isinstance(written, list | str) or (isinstance(written, Mapping) and "name" in written)


def _key(kind: str, index: int, item: Any, written: Mapping[str, Any]) -> Key:
    """A change to a named method addresses its items by name."""
    changes = written.get(kind)
    if not isinstance(changes, Mapping):
        return (*KEY, kind, index)
    slots = [slot for slot in (_slot_of(item), str(index)) if slot in changes]
    return (*KEY, kind, *slots[:1])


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
        if resolver.registry.find("method", str(name)).origin == PROJECT:
            named = with_built_ins(resolver, named)
        names, base = _expand(resolver, named, facts, (*names, name))
        if _EARLIER in base and not _addresses_by_name(changes, base):
            earlier = _expand(resolver, {"name": base[_EARLIER]}, facts, names[:-1])
            names, base = earlier if _addresses(changes, earlier[1]) else (names, base)
    for key, change in changes.items():
        if key in _LISTS and isinstance(change, Mapping) and "name" in change:
            lone = dict(change)
            patches = {slot: lone.pop(slot) for slot in (str(change["name"]), "0") if slot in change}
            base[key] = _patched(resolver, [lone], patches, (*KEY, key))
        elif key in _LISTS and isinstance(change, Mapping):
            base[key] = _patched(resolver, base.get(key, []), change, (*KEY, key))
        elif key in _LISTS and isinstance(change, str):
            base[key] = [change]
        elif key == "optimizer":
            base[key] = base.get(key, {}) | resolver.mapping(change, (*KEY, key))
        else:
            base[key] = change
    return names, base


def _slot_of(item: Any) -> str:
    """What a change calls a part, also where that has given way to a plugin's."""
    return str(name_of(item)).removeprefix(BUILT_IN)


def _slots(changes: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The list and the item that each change addresses."""
    patches = {key: changes[key] for key in _LISTS if key in changes and not _is_list(changes[key])}
    return [
        (key, str(slot)) for key, patch in patches.items() if isinstance(patch, Mapping) for slot in patch
    ]


def _addresses_by_name(changes: Mapping[str, Any], method: Mapping[str, Any]) -> bool:
    return all(slot in map(_slot_of, method.get(key, ())) for key, slot in _slots(changes))


def _addresses(changes: Mapping[str, Any], method: Mapping[str, Any]) -> bool:
    return all(
        slot.isdecimal() or slot in map(_slot_of, method.get(key, ())) for key, slot in _slots(changes)
    )


def _patched(resolver: Resolver, items: list[Any], changes: Mapping[str, Any], key: Key) -> list[Any]:
    patched = [resolver.mapping(item, key) for item in items]
    names = list(map(_slot_of, patched))
    for slot, change in zip(map(str, changes), changes.values(), strict=True):
        index = names.index(slot) if slot in names else int(slot) if slot.isdecimal() else len(names)
        if index >= len(names):
            hint = suggest(slot, names) if names else "write a list, such as [first, {name: second}]"
            raise resolver.document.error((*key, slot), f"the method has no `{slot}` to change: {hint}")
        patched[index] |= resolver.mapping(change, (*key, slot))
    return patched
