"""A backbone that is trained already: it fixes the classes, and needs no source."""

import inspect
from dataclasses import replace

from ouda_core.config.blueprint import Blueprint, choose_backbone, draw_up
from ouda_core.config.components import Resolver
from ouda_core.config.settings import Config
from ouda_core.inputs.classes import listing
from ouda_core.inputs.matching import conform
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.support.errors import UserError


def blueprint_without_source(resolver: Resolver, config: Config) -> Blueprint:
    name = resolver.mapping(config.backbone, ("backbone",)).get("name")
    if name is not None and inspect.isclass(resolver.load("backbone", name, ("backbone",))):
        backbone = choose_backbone(resolver, config.backbone, None)
        if backbone.component.options.train == "none" and (known := backbone.component.trained_for(None)):
            return draw_up(
                resolver, *known, backbone=backbone, method=config.method, seed=config.seed, has_source=False
            )
    raise resolver.document.error(("source",), "this key is required")


def in_head_order(source: Samples, inputs: InputSpec, backbone: Backbone) -> Samples:
    """Number the source's classes as a trained head does, or say which order was assumed."""
    if (known := backbone.trained_for(inputs)) is None:
        return source
    classes = list(known[1])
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
