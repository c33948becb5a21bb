"""A backbone that is trained already: it fixes the classes, and needs no source."""

import inspect
from dataclasses import replace

from ouda_core.config.blueprint import Blueprint, choose_backbone, draw_up
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.settings import Config
from ouda_core.inputs.classes import distinct, listing
from ouda_core.inputs.matching import conform
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.support.errors import UserError


def named_backbone(resolver: Resolver, config: Config) -> Chosen[Backbone] | None:
    """The backbone, unless it is left to a choice that depends on the source."""
    name = resolver.mapping(config.backbone, ("backbone",)).get("name")
    if name is not None and inspect.isclass(resolver.load("backbone", name, ("backbone",))):
        return choose_backbone(resolver, config.backbone, None)
    return None


def blueprint_without_source(resolver: Resolver, config: Config) -> Blueprint:
    backbone = named_backbone(resolver, config)
    untrained = backbone and backbone.component.options.train == "none"
    if backbone and untrained and (known := backbone.component.trained_for(None)):
        return draw_up(
            resolver, *known, backbone=backbone, method=config.method, seed=config.seed, has_source=False
        )
    raise resolver.document.error(("source",), "this key is required")


def in_head_order(source: Samples, inputs: InputSpec, backbone: Backbone) -> Samples:
    """Number the source's classes as a trained head does, or say which order was assumed."""
    if (known := backbone.trained_for(inputs)) is None:
        return source
    classes = list(distinct(known[1]))
    nameless = classes == [str(number) for number in range(len(classes))]
    if not nameless or set(source.classes) <= set(classes):
        return conform(source, inputs, classes, "source", skip_unknown=False)
    way_out = "list them in the head's order as `backbone.classes`"
    if len(source.classes) != len(classes):
        raise UserError(
            f"the head has {len(classes)} classes, and the source {len(source.classes)}: {way_out}"
        )
    order = listing(source.classes, len(classes))
    return replace(
        source, notes=(*source.notes, f"Took the head's classes to be {order}. If not, {way_out}.")
    )
