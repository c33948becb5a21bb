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
REFERENCE = "reference"
"""The label of the cross-entropy on the reference."""
# With no source batches, nothing holds the encoder in place, and a longer way on each batch overfits it.
# docs/results.md has the trials.
_FREE_ITERATIONS = 5
_FREE_PUSH = 0.002  # Iterations × rate.
_FREE_BATCH = 36  # Smaller batches come more often, and go less far each.


@dataclass(frozen=True)
class Method:
    names: tuple[str, ...]
    """The registered names that led here, such as ("auto", "track"); empty for a plain composition."""
    settings: MethodSettings
    aligners: list[Chosen[Aligner]]
    memories: list[Chosen[Memory]]

    @property
    def parts(self) -> list[Chosen[Aligner] | Chosen[Memory]]:
        return [*self.aligners, *self.memories]

    @property
    def label(self) -> str:
        parts = [each.name for each in self.parts]
        return " → ".join(self.names) or " + ".join(parts) or "no adaptation"

    @cached_property
    def labels(self) -> list[str]:
        """For each of `parts`, a name that no other term of the loss has: `mmd`, `mmd (2)`."""
        names = [REFERENCE, *(each.name for each in self.parts)]
        counts = (names[: place + 1].count(name) for place, name in enumerate(names))
        return [name + f" ({count})" * (count > 1) for name, count in zip(names, counts, strict=True)][1:]

    @cached_property
    def draws(self) -> bool:
        """Whether it may draw random numbers."""
        return (
            self.uses_source
            or bool(self.views)
            or any(each.component.draws is not False for each in self.parts)
        )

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
    def waits_for_drift(self) -> bool:
        return self.settings.when == "drift"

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
            "memories": [_written_out(each) for each in self.memories],
        }


def _takes_weight(memory: Memory) -> bool:
    """One that declares the option anew may have a use of its own for it."""
    declared = memory.Options.model_fields.get("weight")
    return memory.has("penalty") or repr(declared) != repr(Memory.Options.model_fields["weight"])


def _written_out(memory: Chosen[Memory]) -> dict[str, Any]:
    config = memory.as_config()
    if not _takes_weight(memory.component) and config["weight"] == 1:
        del config["weight"]
    return config


def resolve_method(resolver: Resolver, value: Any, facts: Facts) -> Method:
    written = resolver.mapping(value, KEY)
    if written.get("name") is None and not any(_is_list(written.get(key)) for key in _LISTS):
        written["name"] = "auto"
    names, composition = _expand(resolver, written, facts, ())
    settings = validated(MethodSettings, composition, resolver.document, KEY)
    removed = None in (*settings.aligners, *settings.memories)
    if removed or any(isinstance(written.get(key), list | str) for key in _LISTS):
        names = ()  # With other components it is no longer the method of that name.
    method = Method(
        names,
        settings,
        [
            resolver.component(Aligner, item, _key("aligners", index, item, written))  # type: ignore[type-abstract]
            for index, item in enumerate(settings.aligners)
            if item is not None
        ],
        [
            _memory(resolver, item, _key("memories", index, item, written))
            for index, item in enumerate(settings.memories)
            if item is not None
        ],
    )
    trained = {"none": "norm", "head": "none"}.get(str(facts.trained), facts.trained)
    adapt = settings.adapt or (trained if method.descends else "none")
    defaults = {
        "adapt": adapt,
        "statistics": settings.statistics or ("batch" if method.descends and adapt != "none" else "source"),
        "head": settings.head or ("train" if method.descends and method.has_reference else "frozen"),
    }
    step = _source_free_step(settings) if method.descends and not method.uses_source else {}
    return Method(names, settings.model_copy(update=defaults | step), method.aligners, method.memories)


def _source_free_step(settings: MethodSettings) -> dict[str, Any]:
    iterations = settings.iterations if "iterations" in settings.model_fields_set else _FREE_ITERATIONS
    optimizer = settings.optimizer
    if "learning_rate" not in optimizer.model_fields_set:
        safe = {"learning_rate": _FREE_PUSH / iterations, "full_batch": _FREE_BATCH}
        optimizer = optimizer.model_copy(update=safe | optimizer.model_dump(exclude_unset=True))
    return {"iterations": iterations, "optimizer": optimizer}


def _memory(resolver: Resolver, item: Any, key: Key) -> Chosen[Memory]:
    chosen = resolver.component(Memory, item, key)
    if not _takes_weight(chosen.component) and chosen.component.options.weight != 1 and not resolver.stored:
        raise resolver.document.error(
            (*key, "weight"),
            f"`{chosen.name}` has no penalty, so a weight would do nothing: leave it out. "
            f"To remove the part, write `method.memories.{chosen.name}=null`",
        )
    return chosen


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


def _patched(resolver: Resolver, items: list[Any], changes: Mapping[str, Any], key: Key) -> list[Any]:
    """A part that is set to None stays in the list as None, so that the others keep their positions."""
    patched = [item and resolver.mapping(item, key) for item in items]
    names = list(map(_slot_of, patched))
    for slot, change in zip(map(str, changes), changes.values(), strict=True):
        index = names.index(slot) if slot in names else int(slot) if slot.isdecimal() else len(names)
        if index >= len(names):
            hint = suggest(slot, names) if names else "write a list, such as [first, {name: second}]"
            raise resolver.document.error((*key, slot), f"the method has no `{slot}` to change: {hint}")
        kept = None if change is None else patched[index]
        patched[index] = kept and kept | resolver.mapping(change, (*key, slot))
    return patched
