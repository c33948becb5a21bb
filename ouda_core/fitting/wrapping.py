"""An engine around a model that the caller holds, with its source in memory."""

import tempfile
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from ouda_core.config.blueprint import draw_up
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.document import Document
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.fitting.rehearsal import Rehearsal
from ouda_core.inputs.classes import listing
from ouda_core.inputs.fingerprints import pair_fingerprints
from ouda_core.inputs.held import Pair, class_names_of, pairs
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.network import Network
from ouda_core.networks.wrapping import Classes, wrapping_of
from ouda_core.registry.catalogue import Registry
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.hashing import fingerprint
from ouda_core.support.isolation import RandomState
from ouda_core.support.rows import Rows

WRAPPED = "(wrapped)"
"""Stands where a model file would name its backbone."""
# A model of two classes with more different labels than this has not just been given a wrong one.
_MOST_SLIPS = 5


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
    classes: Classes,
    **of_a_module: Any,
) -> tuple[Session, Registry, list[str]]:
    """`settings` are keys of a config: the method, the seed, the runtime and the plugins."""
    document = Document.of(settings)
    config = validated(Config, document.data, document, ())
    with loader_random(config.seed):
        found = wrapping_of(model, None if source is None else pairs(source), classes, **of_a_module)
        nameless = found.classes == tuple(map(str, range(len(found.classes))))
        if classes is None and nameless and not found.network.own_labels(found.classes):
            names = class_names_of(source)
            found = found._replace(classes=names) if len(names) == len(found.classes) else found
        head, factory = found.network.recipe().get("head"), of_a_module["factory"]
        blueprint = draw_up(
            Resolver(document, registry := Registry(config.plugins)),
            found.inputs,
            found.classes,
            backbone=Chosen(WRAPPED, Wrapped(train="none", head=head, factory=factory)),
            method=config.method,
            seed=config.seed,
            has_source=source is not None,
            has_gradients=found.network.has_gradients,
        )
        session = Session(Engine(blueprint, found.network, config))
        embedded = None if found.source is None else embed_batches(session, found.source, survey=True)
    session.engine.consolidate(embedded)
    session.engine.require_source()
    return session, registry, found.notes


def loader_random(seed: int) -> AbstractContextManager[None]:
    """A loader shuffles with the global generator. This spares the caller's, and repeats the order."""
    return RandomState(seed, torch.device("cpu")).active()


def embed_batches(session: Session, batches: Iterable[Pair], *, survey: bool) -> Source:
    """Read the batches once. The trunk's output goes to a scratch file, as it may be whole images."""
    engine = session.engine
    blueprint, positions = engine.blueprint, label_positions(engine)
    labels, shapes, keys, rehearsal = [], [], [], Rehearsal(session)
    with tempfile.TemporaryFile() as scratch:
        for samples, written in batches:
            inputs = engine.prepare(samples)
            labels.append(positions_of(written, len(inputs), positions, "source"))
            embedded = engine.survey(inputs, labels[-1]) if survey else engine.trunk(inputs)
            rehearsal.add(engine.receive(inputs, embedded), labels[-1])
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
    rehearsal.finish()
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
    classes = engine.blueprint.classes
    own = engine.network.own_labels(classes)
    places = range(len(classes)) if all(isinstance(each, str) for each in own) else ()
    return {label: position for labels in (classes, places, own) for position, label in enumerate(labels)}


def other_classes(labels: Sequence[Any], positions: Mapping[Any, int]) -> dict[int, Any]:
    """By their places, the labels that name a class, though none of the model's. A gap names none."""
    return {
        place: label
        for place, label in enumerate(labels)
        if isinstance(label, str | int | float) and label == label and label not in positions
    }


def positions_of(labels: Sequence[Any], count: int, positions: Mapping[Any, int], what: str) -> Tensor:
    if len(labels) != count:
        raise UserError(f"{what}: each sample needs one label, but {count} samples came with {len(labels)}")
    if unknown := [label for label in labels if not isinstance(label, Hashable) or label not in positions]:
        if (
            len(set(positions.values())) == 2
            and all(isinstance(each, int | float) for each in unknown)
            and len(set(labels)) > _MOST_SLIPS
        ):
            raise UserError(
                f"{what}: its labels take many values, as in a regression, and ouda adapts classifiers"
            )
        known = [label for label in positions if not isinstance(label, str)]
        counted = known == list(range(len(known))) and known
        numbers = f"a position from 0 to {len(known) - 1}, or " if counted else ""
        names = listing([label for label in positions if isinstance(label, str)])
        lack = "a label is missing" if unknown[0] is None else f"the label {unknown[0]!r} is unknown"
        raise UserError(f"{what}: {lack}. Each must be {numbers}one of the model's `classes`: {names}")
    return torch.tensor([positions[label] for label in labels])
