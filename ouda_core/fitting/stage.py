"""The source stage: build, train, consolidate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.plan import SourcePlan
from ouda_core.config.settings import Runtime
from ouda_core.engine.engine import Engine, check_network
from ouda_core.engine.source import Source
from ouda_core.fitting.rehearsal import Rehearsal
from ouda_core.fitting.training import train_on_source, training_cut
from ouda_core.inputs.fingerprints import samples_fingerprint
from ouda_core.interfaces.dataset import Samples
from ouda_core.networks.network import Network
from ouda_core.serving.session import Session
from ouda_core.support.isolation import RandomState, choose_device, plain_mode
from ouda_core.support.progress import tracked
from ouda_core.support.rows import fixed_sample
from ouda_core.trunk.cut import check_cut
from ouda_core.trunk.trunk import output_folder

# The cache holds only the trunk's output, so each costs a forward pass; the moments' error is then 3%.
_SURVEYED_PICTURES = 1000


def build_network(blueprint: Blueprint, *, load_weights: bool) -> Network:
    """Build the network, and refuse what the config asks of it that it does not have."""
    backbone = blueprint.backbone.component
    with RandomState(blueprint.seed, torch.device("cpu")).active():
        network = backbone.build(blueprint.inputs, len(blueprint.classes), load_weights=load_weights)
    if network.preprocessing and not network.preprocessing.pixel_range:
        scale = {"pixel_range": blueprint.inputs.pixel_range}
        network.preprocessing = network.preprocessing.model_copy(update=scale)
    check_cut(network, training_cut(backbone.options), "backbone.train")
    check_network(network, blueprint)
    return network


def fit(
    blueprint: Blueprint, samples: Samples, runtime: Runtime, later: Sequence[Samples] = ()
) -> tuple[Session, Source]:
    """The images of `later` are tried before any training, so that a bad one wastes none."""
    device = choose_device(runtime.device)
    network = build_network(blueprint, load_weights=True)
    prepared = network.rows(samples.inputs)
    with plain_mode(device):
        batches = (batch for _, batch in prepared.chunks())
        blueprint.backbone.component.calibrate(network, batches)
        chunks = prepared.chunks()
        labels = torch.tensor(samples.labels).long()
        blueprint.backbone.component.warm_start(network, ((batch, labels[rows]) for rows, batch in chunks))
    key = samples_fingerprint(samples)
    with output_folder(cache=runtime.cache) as folder:
        embedded = train_on_source(network, blueprint, samples, key, runtime, folder, later)
        engine = Engine(blueprint, network, runtime)
        engine.trunk.embedded = embedded
        source = _source(engine, samples, key, folder)
    survey_source(session := Session(engine), samples, source, layers=True)
    engine.consolidate(source)
    return session, source


def survey_source(session: Session, samples: Samples, source: Source, *, layers: bool) -> None:
    """Show the source, or a fixed sample of its pictures, to the rehearsal and, with `layers`, to the
    memories that correct them."""
    engine, rehearsal = session.engine, Rehearsal(session)
    layers = layers and any(memory.has("survey_layer") for memory in engine.live.correcting)
    if not (layers or rehearsal.is_needed):
        return
    prepared, labels = engine.network.rows(samples.inputs), torch.tensor(samples.labels).long()
    most = len(samples) if engine.blueprint.inputs.kind == "vectors" else _SURVEYED_PICTURES
    rows = fixed_sample(np.arange(len(samples)), most)
    for some, inputs in tracked(prepared.chunks(rows), "Measuring the source"):
        outputs = engine.survey(inputs, labels[some]) if layers else source.outputs.take(some)
        rehearsal.add(engine.receive(inputs, outputs), labels[some])
    rehearsal.finish()


def fit_plan(plan: SourcePlan) -> tuple[Session, Source | None]:
    """Like `fit`, but a backbone that is trained already may come with no source."""
    if plan.source:
        return fit(plan.blueprint, plan.source.samples, plan.config)
    network = build_network(plan.blueprint, load_weights=True)
    engine = Engine(plan.blueprint, network, plan.config)
    engine.consolidate(None)
    engine.require_source()
    return Session(engine), None


def embed_source(engine: Engine, samples: Samples, key: str, *, cache: bool) -> Source:
    with output_folder(cache=cache) as folder:
        return _source(engine, samples, key, folder)


def _source(engine: Engine, samples: Samples, key: str, folder: Path) -> Source:
    with plain_mode(engine.device):
        labels = torch.tensor(samples.labels, device=engine.device).long()
        return Source(engine.trunk.over(samples.inputs, "source", folder), labels, key)
