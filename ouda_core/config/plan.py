"""A config with its data read and every component chosen: all that can fail before training."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from ouda_core.config.blueprint import Blueprint, choose_backbone, draw_up
from ouda_core.config.compatibility import cautions
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.document import Document, Key
from ouda_core.config.own_model import blueprint_without_source, in_head_order, named_backbone
from ouda_core.config.reading import ConfigLike, open_config
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.inputs.held import Held, holds_data
from ouda_core.inputs.matching import (
    checked,
    conform,
    describe,
    lack_of_labels,
    require_classes,
    require_scale,
    with_measured_range,
)
from ouda_core.interfaces.dataset import Dataset, Samples
from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.interfaces.facts import Facts
from ouda_core.interfaces.stream import Delivery, Stream, TargetLayout
from ouda_core.registry.catalogue import Registry
from ouda_core.support.isolation import RandomState


@dataclass(frozen=True)
class Data:
    dataset: Chosen[Dataset]
    samples: Samples


@dataclass(frozen=True)
class SourcePlan:
    config: Config
    resolver: Resolver
    source: Data | None
    blueprint: Blueprint

    @property
    def notes(self) -> list[str]:
        return cautions(self.blueprint.method)


@dataclass(frozen=True)
class RunPlan(SourcePlan):
    source: Data
    targets: list[Data]
    test: Data | None
    stream: Chosen[Stream]
    layout: TargetLayout
    """With the labels, where every target has them."""
    deliveries: list[Delivery]
    monitors: list[Chosen[Discrepancy]]
    held_out: Samples | None
    """The part of the source that `source` leaves out."""

    @property
    def notes(self) -> list[str]:
        read = [("source", self.source), *(("target", each) for each in self.targets), ("test", self.test)]
        of_data = [f"{side}: {note}" for side, data in read if data for note in data.samples.notes]
        return of_data + super().notes

    @property
    def later_samples(self) -> list[Samples]:
        """What is read only after the source stage."""
        return [each.samples for each in (*self.targets, self.test) if each]

    def as_config(self) -> dict[str, Any]:
        """The config with nothing left to a default."""
        targets = [target.dataset.as_config() for target in self.targets]
        resolved = {
            "source": self.source.dataset.as_config(),
            "target": targets if len(targets) > 1 else targets[0],
            "test": self.test.dataset.as_config() if self.test else None,
            "backbone": self.blueprint.backbone.as_config(),
            "stream": self.stream.as_config(),
            "method": self.blueprint.method.as_config(),
            "monitor": [monitor.as_config() for monitor in self.monitors],
        }
        return resolved | self.config.model_dump(mode="json", exclude=set(resolved))


Reader = Callable[[Dataset, str], Samples]


def read_checked(dataset: Dataset, what: str) -> Samples:
    return checked(dataset.read(), what)


def open_with_data(config: ConfigLike, overrides: Iterable[str]) -> Document:
    """Like `open_config`, but a mapping's `source` may be data in memory, which is not copied."""
    if not (isinstance(config, Mapping) and holds_data(config.get("source"))):
        return open_config(config, overrides)
    document = open_config({**config, "source": None}, overrides)
    if isinstance(document.data["source"], Mapping):
        raise document.error(("source",), "data in memory takes no options")
    with RandomState(0, torch.device("cpu")).active():  # A loader shuffles with the global generator.
        document.data["source"] = document.data["source"] or Chosen("(in memory)", Held(config["source"]))
    return document


def plan_source(document: Document, read: Reader = read_checked) -> SourcePlan:
    config = validated(Config, document.data, document, ())
    resolver = Resolver(document, Registry(config.plugins))
    if config.source is None:
        return SourcePlan(config, resolver, None, blueprint_without_source(resolver, config))
    as_is = bool((named := named_backbone(resolver, config)) and named.component.as_is)
    dataset = resolver.dataset(config.source, ("source",), as_is=as_is)
    if isinstance(dataset.component, Held):
        dataset.component.as_is = as_is
    samples = read(dataset.component, "source")
    if lack := lack_of_labels(samples):
        raise document.error(("source",), lack)
    if len(samples.classes) < 2:
        raise document.error(("source",), "has only one class, and a classifier needs two")
    require_classes(samples)
    inputs = describe(samples)
    _check_as_is(samples, as_is, document, ("source",))
    backbone = choose_backbone(resolver, config.backbone, Facts(inputs=inputs))
    if known := backbone.component.trained_for(inputs):
        inputs = inputs.model_copy(update={"pixel_range": known[0].pixel_range or inputs.pixel_range})
        inputs = inputs.model_copy(update={"shape": known[0].shape}) if as_is else inputs
        require_scale(samples, inputs, "source")
        samples = in_head_order(samples, inputs, backbone.component, known[1])
    else:
        samples, inputs = with_measured_range(samples, inputs)
    blueprint = draw_up(
        resolver,
        inputs,
        samples.classes,
        backbone=backbone,
        method=config.method,
        seed=config.seed,
    )
    if samples.remembered:
        blueprint = replace(blueprint, reading={"name": dataset.name, **samples.remembered})
    return SourcePlan(config, resolver, Data(dataset, samples), blueprint)


def plan_run(document: Document, read: Reader = read_checked) -> RunPlan:
    plan = plan_source(document, read)
    config, resolver = plan.config, plan.resolver
    if plan.source is None:
        raise document.error(("source",), "this key is required; without it, use `ouda fit` and `ouda adapt`")
    if config.target in (None, []):
        raise document.error(("target",), "this key is required")
    if isinstance(config.target, list):
        targets = [_read(plan, read, item, ("target", index)) for index, item in enumerate(config.target)]
    else:
        targets = [_read(plan, read, config.target, ("target",))]
    test = None if config.test is None else _read(plan, read, config.test, ("test",))
    if test and test.samples.labels is None:
        raise document.error(("test",), "has no labels to evaluate with")

    if config.projection == "umap" and not find_spec("umap"):
        raise document.error(("projection",), "needs the library umap-learn, which is the extra `umap`")

    facts = Facts(inputs=plan.blueprint.inputs, trained=plan.blueprint.backbone.component.options.train)
    stream = resolver.component(Stream, config.stream, ("stream",), facts)  # type: ignore[type-abstract]
    layout = _layout([target.samples for target in targets])
    if stream.component.needs_labels and (layout.labels is None or layout.labels.min() < 0):
        lack = "no labels" if layout.labels is None else "samples without a label"
        raise document.error(("stream",), f"`{stream.name}` orders by class, but the target has {lack}")
    shown = layout if stream.component.needs_labels else TargetLayout(domains=layout.domains)
    planned = stream.component.deliveries(shown, np.random.default_rng(config.seed))
    deliveries = [delivery for delivery in planned if len(delivery.rows)]
    if not deliveries:
        raise document.error(("stream",), f"`{stream.name}` delivers no sample of this target")

    monitors = [_monitor(resolver, item, ("monitor", index)) for index, item in enumerate(config.monitor)]
    if len({monitor.name for monitor in monitors}) < len(monitors):
        raise document.error(("monitor",), "values are recorded by name, so each name may appear only once")
    source, held_out = _hold_out(plan.source, config.hold_out, document)
    return RunPlan(
        config,
        resolver,
        source,
        plan.blueprint,
        targets,
        test,
        stream,
        layout,
        deliveries,
        monitors,
        held_out,
    )


def _hold_out(source: Data, share: float, document: Document) -> tuple[Data, Samples | None]:
    """The same samples for every seed, so that seeds differ as they do without it."""
    samples, labels = source.samples, source.samples.labels
    if not share or labels is None:
        return source, None
    order, is_held = np.random.default_rng(0).permutation(len(labels)), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = order[labels[order] == label]
        is_held[members[: round(share * len(members))]] = True
    if not is_held.any():
        raise document.error(("hold_out",), f"{share:g} of each class of the source is no sample: raise it")

    def part(rows: np.ndarray) -> Samples:
        inputs = samples.inputs
        inputs = inputs[rows] if isinstance(inputs, np.ndarray) else [inputs[row] for row in rows]
        return replace(samples, inputs=inputs, labels=labels[rows], names=None)

    return Data(source.dataset, part(np.flatnonzero(~is_held))), part(np.flatnonzero(is_held))


def _read(plan: SourcePlan, read: Reader, value: Any, key: Key) -> Data:
    backbone = plan.blueprint.backbone.component
    reading, scale = plan.blueprint.reading, plan.blueprint.inputs.pixel_range
    dataset = plan.resolver.dataset(value, key, reading, as_is=backbone.as_is, source_range=scale)
    what = ".".join(map(str, key))
    samples = conform(
        read(dataset.component, what),
        plan.blueprint.inputs,
        plan.blueprint.classes,
        what,
        skip_unknown=plan.config.unknown_classes == "skip",
    )
    _check_as_is(samples, backbone.as_is, plan.resolver.document, key)
    if backbone.as_is and describe(samples).shape != plan.blueprint.inputs.shape:
        backbone.trained_for(describe(samples))  # Tries the network on that shape.
    return Data(dataset, samples)


def _check_as_is(samples: Samples, wanted: bool, document: Document, key: Key) -> None:
    if samples.as_is and not wanted:
        raise document.error(key, "is read as it is, which needs the `module` backbone with a `shape`")
    if wanted and not samples.as_is:
        raise document.error(
            key, "is no array of floats, and the backbone has no `preprocessing` for pictures"
        )


def _layout(targets: list[Samples]) -> TargetLayout:
    labels = [target.labels for target in targets if target.labels is not None]
    return TargetLayout(
        domains=np.repeat(np.arange(len(targets)), [len(target) for target in targets]),
        labels=np.concatenate(labels) if len(labels) == len(targets) else None,
    )


def _monitor(resolver: Resolver, value: Any, key: Key) -> Chosen[Discrepancy]:
    monitor = resolver.component(Discrepancy, value, key)  # type: ignore[type-abstract]
    if monitor.component.compares != "samples":
        message = f"`{monitor.name}` compares {monitor.component.compares}, but a run has only samples"
        raise resolver.document.error(key, message)
    return monitor
