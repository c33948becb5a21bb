"""A backbone that is trained already: it fixes the classes, and needs no source."""

import inspect
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from ouda_core.config.blueprint import Blueprint, choose_backbone, draw_up
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.settings import Config
from ouda_core.inputs.classes import distinct, listing
from ouda_core.inputs.matching import conform
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.support.errors import UserError
from ouda_core.support.isolation import RandomState

# So many source samples of each class, and in all, show the order of a head.
_ASKED_OF_EACH, _MOST_ASKED = 10, 500
_WAY_OUT = "list them in the head's order as `backbone.classes`"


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


def in_head_order(source: Samples, inputs: InputSpec, backbone: Backbone, names: Sequence[str]) -> Samples:
    """Number the source's classes as a trained head does. If the head has no `names`, its answers decide."""
    classes = list(distinct(names))
    nameless = classes == [str(number) for number in range(len(classes))]
    numbered = set(source.classes) <= set(classes)
    if not nameless or getattr(backbone.options, "classes", None):
        return conform(source, inputs, classes, "source", skip_unknown=False)
    if not numbered and len(source.classes) != len(classes):
        raise UserError(
            f"the head has {len(classes)} classes, and the source {len(source.classes)}: {_WAY_OUT}"
        )
    order = classes if numbered else list(source.classes)
    source = conform(source, inputs, order, "source", skip_unknown=False)
    # torchvision's `ImageFolder` and scikit-learn sort text, which puts `10` before `2` and `B` before `a`.
    orders = [order, sorted(order)]
    if numbered and orders[0] == orders[1]:
        return source
    answers = _confusion(source, inputs, backbone)
    right = [answers[[order.index(name) for name in each], range(len(order))].sum() for each in orders]
    chosen = orders[1] if right[1] > right[0] + np.sqrt(answers.sum()) else order
    rows, places = linear_sum_assignment(answers.T, maximize=True)
    if (
        answers.sum(1).min() >= _ASKED_OF_EACH
        and answers.T[rows, places].sum() > max(right) + answers.sum() / 2
    ):
        found = listing([order[place] for place in places], len(order))
        raise UserError(
            f"by its answers to the source, the head's classes are {found}. Check that, and {_WAY_OUT}"
        )
    if chosen is order and numbered:
        return source
    note = (
        f"Took the head's classes to be {listing(chosen, len(chosen))}. So it answers "
        f"{right[orders.index(chosen)]} of {answers.sum()} source samples rightly. If not, {_WAY_OUT}."
    )
    return conform(replace(source, notes=(*source.notes, note)), inputs, chosen, "source", skip_unknown=False)


def _confusion(source: Samples, inputs: InputSpec, backbone: Backbone) -> np.ndarray:
    """How often some samples of each class get each of the head's answers."""
    labels, count = np.asarray(source.labels), len(source.classes)
    each = max(1, min(_ASKED_OF_EACH, _MOST_ASKED // count))
    members = [np.flatnonzero(labels == label) for label in range(count)]
    asked = np.concatenate([rows[:: max(1, len(rows) // each)][:each] for rows in members])
    confusion = np.zeros((count, count), int)
    with RandomState(0, torch.device("cpu")).active(), torch.no_grad():
        network = backbone.build(inputs, count, load_weights=True)
        if network.preprocessing:
            network.preprocessing = network.preprocessing.model_copy(
                update={"pixel_range": inputs.pixel_range}
            )
        module = network.as_module().eval()
        for rows, batch in network.rows(source.inputs).chunks(np.random.default_rng(0).permutation(asked)):
            np.add.at(confusion, (labels[rows], module(batch).argmax(1).numpy()), 1)
    return confusion
