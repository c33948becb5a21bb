"""An engine around a model that the caller holds, with its source in memory."""

import inspect
import re
import tempfile
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.config.blueprint import draw_up
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.document import Document
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.engine.engine import Engine
from ouda_core.engine.gauging import SourceGauging
from ouda_core.engine.source import Source
from ouda_core.fitting.estimator import Estimator, examine, network_around
from ouda_core.inputs.classes import distinct, listing
from ouda_core.inputs.fingerprints import pair_fingerprints
from ouda_core.inputs.frames import column_names, is_frame
from ouda_core.inputs.held import Pair, pairs
from ouda_core.inputs.prepare import prepare_batch
from ouda_core.interfaces.backbone import Backbone, Network, OwnNetwork, Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError
from ouda_core.support.hashing import fingerprint
from ouda_core.support.isolation import RandomState
from ouda_core.support.own.fields import Fields, by_name
from ouda_core.support.own.head import kept_positions
from ouda_core.support.own.tokens import Tokens
from ouda_core.support.rows import Rows

WRAPPED = "(wrapped)"
"""Stands where a model file would name its backbone."""


class Wrapped(Backbone):
    """What a model file knows of a wrapped module."""

    class Options(Backbone.Options):
        head: str | None
        factory: str | None = None

    options: Options
    imports_code = True

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        raise NotImplementedError("the model file's description says how to take the module apart")


def wrap(
    model: Any,
    settings: dict[str, Any],
    *,
    source: Any,
    classes: Sequence[str] | Mapping[int, str] | None,
    **of_a_module: Any,
) -> tuple[Engine, Registry, list[str]]:
    """`settings` are keys of a config: the method, the seed, the runtime and the plugins."""
    document = Document.of(settings)
    config = validated(Config, document.data, document, ())
    with loader_random(config.seed):
        batches: Iterable[Pair] | None = None if source is None else pairs(source)
        if estimator := not isinstance(model, nn.Module | str):
            if given := [name for name, value in of_a_module.items() if value is not None]:
                raise UserError(f"{given[0]}: it is for a `torch.nn.Module`, not a {type(model).__name__}")
            batches = None if batches is None else list(batches)
            inputs, reading = examine(model, batches, classes)
            network, names = network_around(model, inputs, reading), list(map(str, reading.labels))
            notes = reading.notes(inputs, has_source=batches is not None)
            backbone, kept = Wrapped(train="none", head=None), None
        else:
            first, factory = None, of_a_module.pop("factory")
            if batches is not None:
                first = next(batches := iter(batches))
                batches = chain([first], batches)
            network, inputs = _around_module(model, first, classes, **of_a_module)
            kept, notes = kept_positions(network.head), []
            names = _own_names(model, network.classes, kept)
            backbone = Wrapped(train="none", head=network.body.head_name, factory=factory)
        names = _named(names, classes)
        if renamed := [name for name in distinct(names, kept) if name not in names]:
            notes.append(f"Classes of the same name are told apart by position: {listing(renamed)}.")
        blueprint = draw_up(
            Resolver(document, registry := Registry(config.plugins)),
            inputs,
            distinct(names, kept),
            backbone=Chosen(WRAPPED, backbone),
            method=config.method,
            seed=config.seed,
            has_source=batches is not None,
            estimator=estimator,
        )
        engine = Engine(blueprint, network, config)
        embedded = None if batches is None else embed_batches(engine, batches, survey=True)
    engine.consolidate(embedded)
    engine.require_source()
    return engine, registry, notes


def _around_module(
    module: nn.Module | str,
    first: Pair | None,
    classes: Sequence[str] | Mapping[int, str] | None,
    *,
    head: str | None,
    shape: Sequence[int] | Mapping[str, Sequence[int]] | None,
    preprocessing: Preprocessing | None,
) -> tuple[OwnNetwork, InputSpec]:
    samples = by_name(first[0]) if first else None
    given = (
        Fields({name: (tuple(each), "float32") for name, each in shape.items()})
        if isinstance(shape, Mapping)
        else shape
    )
    network = Network.around(
        module,
        head=head,
        shape=given or _shape_of_one(module, samples),
        preprocessing=preprocessing,
        kept=[_position(each) for each in classes] if isinstance(classes, Mapping) else None,
    )
    columns = column_names(samples) if is_frame(samples) else None
    return network, network.inputs.model_copy(update={"columns": columns})


def _shape_of_one(module: nn.Module | str, samples: Any) -> Sequence[int] | Fields:
    if isinstance(samples, Mapping):
        if isinstance(module, str) or Tokens.of(module):
            return ()
        first, fields = next(iter(inspect.signature(module.forward).parameters)), Fields.of(module, samples)
        if list(fields.layout) != [first] and fields.layout:
            return fields
        samples = samples.get(first)
    if isinstance(samples, tuple | list):
        return np.shape(samples[0]) if isinstance(samples[0], Tensor | np.ndarray | tuple | list) else ()
    return getattr(samples, "shape", ())[1:]


def _position(key: Any) -> int:
    if not str(key).isdecimal():
        raise UserError(
            f"classes: a mapping goes from positions in the head to names, but has the key {key!r}"
        )
    return int(key)


def _own_names(module: Any, count: int, kept: Sequence[int] | None) -> list[str]:
    """Those of a Hugging Face config, or numbers."""
    known = getattr(getattr(module, "config", None), "id2label", None) or {}
    positions = kept or range(count)
    return (
        [str(known[each]) for each in positions]
        if set(positions) <= set(known)
        else list(map(str, range(count)))
    )


def _named(own: list[str], classes: Sequence[str] | Mapping[int, str] | None) -> list[str]:
    if classes is None:
        return own
    names = [str(each) for each in (classes.values() if isinstance(classes, Mapping) else classes)]
    if len(names) != len(own):
        raise UserError(
            f"classes: give {len(own)} names, in the order of the model's answers. To limit a module's "
            "answers to some classes, give a mapping from their positions in the head to their names"
        )
    return names


def loader_random(seed: int) -> AbstractContextManager[None]:
    """A loader shuffles with the global generator. This spares the caller's, and repeats the order."""
    return RandomState(seed, torch.device("cpu")).active()


def embed_batches(engine: Engine, batches: Iterable[Pair], *, survey: bool) -> Source:
    """Read the batches once. The trunk's output goes to a scratch file, as it may be whole images."""
    blueprint, positions = engine.blueprint, label_positions(engine)
    labels, shapes, keys, gauging = [], [], [], SourceGauging(engine)
    with tempfile.TemporaryFile() as scratch:
        for samples, written in batches:
            inputs = prepare_batch(samples, blueprint.inputs, engine.network)
            labels.append(positions_of(written, len(inputs), positions, "source"))
            embedded = engine.survey(inputs, labels[-1]) if survey else engine.trunk(inputs)
            gauging.add(inputs, embedded, labels[-1])
            keys += pair_fingerprints(inputs if isinstance(inputs, Tensor) else embedded, labels[-1])
            shapes.append(tuple(embedded.shape))
            scratch.write(embedded.float().cpu().numpy().tobytes())
        if len({shape[1:] for shape in shapes}) == 1:
            scratch.flush()
            mapped: np.ndarray = np.memmap(scratch, np.float32, "r", shape=(len(keys), *shapes[0][1:]))
        elif blueprint.inputs.kind == "tokens":
            mapped = _padded(scratch, shapes)
        else:
            raise UserError("source: its batches must all hold inputs of one shape")
    gauging.finish()
    stored = Rows(len(keys), lambda rows: torch.from_numpy(mapped[rows]).to(engine.device))
    return Source(stored, torch.cat(labels).to(engine.device), fingerprint(keys))


def _padded(scratch: IO[bytes], shapes: Sequence[tuple[int, ...]]) -> np.ndarray:
    """Where the whole network adapts, the trunk's output is the tokens, in batches of any length."""
    scratch.seek(0)
    longest = max(shape[-1] for shape in shapes)
    parts = (np.frombuffer(scratch.read(4 * int(np.prod(each))), np.float32).reshape(each) for each in shapes)
    return np.concatenate([np.pad(part, [(0, 0), (0, 0), (0, longest - part.shape[-1])]) for part in parts])


def label_positions(engine: Engine) -> dict[Any, int]:
    """A label is a class's name or its position. But where the model was fitted on labels that are numbers,
    a number means what it meant then."""
    classes, network = engine.blueprint.classes, engine.network
    own: Sequence[Any] = ()
    if isinstance(network.body, Estimator):
        own = network.body.reading.labels
    elif not isinstance(network, OwnNetwork) and all(re.fullmatch(r"-?\d+", name) for name in classes):
        own = list(map(int, classes))
    places = range(len(classes)) if all(isinstance(each, str) for each in own) else ()
    return {label: position for labels in (classes, places, own) for position, label in enumerate(labels)}


def positions_of(labels: Sequence[Any], count: int, positions: Mapping[Any, int], what: str) -> Tensor:
    if len(labels) != count:
        raise UserError(f"{what}: each sample needs one label, but {count} samples came with {len(labels)}")
    if unknown := [label for label in labels if not isinstance(label, Hashable) or label not in positions]:
        known = [label for label in positions if not isinstance(label, str)]
        counted = known == list(range(len(known))) and known
        numbers = f"a position from 0 to {len(known) - 1}, or " if counted else ""
        names = listing([label for label in positions if isinstance(label, str)])
        lack = "a label is missing" if unknown[0] is None else f"the label {unknown[0]!r} is unknown"
        raise UserError(f"{what}: {lack}. Each must be {numbers}one of the model's `classes`: {names}")
    return torch.tensor([positions[label] for label in labels])
