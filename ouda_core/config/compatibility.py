"""Compositions that cannot work are refused before any training, with the way out."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from ouda_core.config.components import Resolver
from ouda_core.config.method import KEY, Method, resolve_method
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.interfaces.facts import Facts
from ouda_core.interfaces.method import Memory
from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError

_OF_THE_DESCENT = ("recall", "replay_inputs", "weigh_samples", "penalty", "adjust_gradients")
_OF_THE_ANSWER = ("correct_layer", "refine")


def check_method(resolver: Resolver, method: Method, facts: Facts) -> None:
    if facts.estimator and (need := _need_of_a_network(method)):
        raise resolver.document.error(
            KEY,
            f"`{method.label}` needs {need}, but the model only gives probabilities: "
            f"use {', '.join(_methods_for_estimators(resolver, facts))}",
        )
    for conflict in _conflicts(resolver.registry, method, facts):
        raise resolver.document.error(KEY, conflict)


def cautions(method: Method) -> list[str]:
    """What can work, but does nothing."""
    if method.descends:
        return []
    idle = [each.name for each in method.aligners] + [
        each.name
        for each in method.memories
        if any(map(each.component.has, _OF_THE_DESCENT)) and not any(map(each.component.has, _OF_THE_ANSWER))
    ]
    cause = "`iterations` is 0" if not method.settings.iterations else "the method has no loss"
    return [f"method: `{name}` acts on the descent, and there is none, since {cause}." for name in idle]


def _need_of_a_network(method: Method) -> str | None:
    if method.descends or method.settings.adapt != "none":
        return "gradients"
    return None if method.settings.statistics == "source" else "batch norm"


def _methods_for_estimators(resolver: Resolver, facts: Facts) -> Iterator[str]:
    for name in resolver.registry.names("method"):
        with suppress(UserError):
            if not _need_of_a_network(resolve_method(resolver, name, facts)):
                yield f"`{name}`"


def _conflicts(registry: Registry, method: Method, facts: Facts) -> Iterator[str]:
    settings = method.settings
    if len(recalling := method.memories_with("recall")) > 1:
        yield f"`{recalling[0].name}` and `{recalling[1].name}` both recall a reference: keep one"
    if len(replaying := method.memories_with("replay_inputs")) > 1:
        yield f"`{replaying[0].name}` and `{replaying[1].name}` both replay inputs: keep one"
    if replaying and (facts.inputs.kind == "tokens" or facts.estimator):
        yield f"`{replaying[0].name}` keeps inputs, so it needs a network whose inputs all have one shape"
    for part in method.parts:
        if part.component.transforms_pictures and not _holds_pictures(facts.inputs):
            yield f"`{part.name}` needs grey or RGB pictures to augment: choose another method"
    for memory in method.memories:
        if memory.component.needs_source and settings.source_free:
            others = _memories(registry, lambda each: _holds_the_source(each) and not each.needs_source)
            yield f"`{memory.name}` needs source data, but `source_free` is true: use {others}"
    if not method.descends:
        return
    for aligner in method.aligners:
        if aligner.component.needs_reference and not method.has_reference:
            yield (
                f"`{aligner.name}` needs a reference, but `source_free` is true and no memory recalls one: "
                f"add {_memories(registry, lambda each: each.has('recall'))}, or set `source_free: false`"
            )
        if aligner.component.needs_encoder and settings.adapt == "none":
            yield (
                f"`{aligner.name}` moves the features, but no part of the encoder adapts: "
                "set `backbone.train` or `method.adapt` to `bottleneck` or more"
            )
        if aligner.component.views and (kind := facts.inputs.kind) != "images":
            yield f"`{aligner.name}` needs augmented images, but the inputs are {kind}: use another aligner"
    if settings.adapt == "none" and settings.head == "frozen":
        yield "there is a loss, but nothing may change: set `method.adapt`, or `method.head: train`"


def _holds_pictures(inputs: InputSpec) -> bool:
    return inputs.kind == "images" and len(inputs.shape) == 3 and inputs.shape[0] in (1, 3)


def _holds_the_source(memory: Memory) -> bool:
    return memory.has("consolidate") and (memory.has("recall") or memory.has("penalty"))


def _memories(registry: Registry, fits: Callable[[Memory], bool]) -> str:
    names = []
    for name in registry.names("memory"):
        try:
            if fits(registry.load("memory", name)()):
                names.append(f"`{name}`")
        except (UserError, ValueError, TypeError):
            continue  # Broken, or with required options: no use as a suggestion.
    return " or ".join(names) or "another memory"
