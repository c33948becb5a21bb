"""All that is needed to build an adapter again, short of its tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ouda_core.config.compatibility import check_method
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.method import Method, resolve_method
from ouda_core.inputs.classes import distinct
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.interfaces.facts import Facts


@dataclass(frozen=True)
class Blueprint:
    inputs: InputSpec
    classes: tuple[str, ...]
    backbone: Chosen[Backbone]
    method: Method
    seed: int
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The `name` of the source's dataset and what it `remembered`, if anything."""


def choose_backbone(resolver: Resolver, value: Any, facts: Facts | None) -> Chosen[Backbone]:
    if isinstance(value, Chosen):
        return value
    return resolver.component(Backbone, value, ("backbone",), facts)  # type: ignore[type-abstract]


def draw_up(
    resolver: Resolver,
    inputs: InputSpec,
    classes: Sequence[str],
    *,
    backbone: Any,
    method: Any,
    seed: int,
    has_source: bool = True,
    has_gradients: bool = True,
) -> Blueprint:
    """Choose and check the backbone and the method that a config gives for these inputs."""
    chosen = choose_backbone(resolver, backbone, Facts(inputs=inputs, has_source=has_source))
    facts = Facts(
        inputs=inputs,
        trained=chosen.component.options.train,
        augments=chosen.component.augments,
        has_source=has_source,
        estimator=not (has_gradients and chosen.component.has_gradients),
    )
    composed = resolve_method(resolver, method, facts)
    check_method(resolver, composed, facts)
    return Blueprint(inputs, distinct(classes), chosen, composed, seed)
