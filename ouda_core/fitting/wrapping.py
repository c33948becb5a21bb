"""An engine around a module that the caller holds, with its source as batches of tensors."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.config.blueprint import draw_up
from ouda_core.config.components import Chosen, Resolver
from ouda_core.config.document import Document
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.inputs.fingerprints import pair_fingerprints
from ouda_core.inputs.prepare import prepare_batch
from ouda_core.interfaces.backbone import Backbone, Network, Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError
from ouda_core.support.hashing import fingerprint
from ouda_core.support.isolation import RandomState
from ouda_core.support.rows import Rows

WRAPPED = "(wrapped)"
"""Stands where a model file would name its backbone."""


class Wrapped(Backbone):
    """What a model file knows of a wrapped module."""

    class Options(Backbone.Options):
        head: str
        factory: str | None = None

    options: Options
    imports_code = True

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        assert self.options.factory is not None
        return Network.around(self.options.factory, head=self.options.head, shape=inputs.shape)


def wrap(
    module: nn.Module,
    settings: dict[str, Any],
    *,
    head: str | None,
    batches: Iterable[Any] | None,
    classes: Sequence[str] | None,
    shape: Sequence[int] | None,
    preprocessing: Preprocessing | None,
    factory: str | None,
) -> tuple[Engine, Registry]:
    """`settings` are keys of a config: the method, the seed, the runtime and the plugins."""
    document = Document.of(settings)
    config = validated(Config, document.data, document, ())
    with loader_random(config.seed):
        if batches is not None:
            pairs = _pairs(batches)
            first = next(pairs)
            batches = chain([first], pairs)
            shape = shape or getattr(first[0], "shape", ())[1:]
        network = Network.around(module, head=head, shape=shape, preprocessing=preprocessing)
        names = [str(each) for each in (range(network.classes) if classes is None else classes)]
        if not len(names) == len(set(names)) == network.classes:
            raise UserError(f"classes: give {network.classes} different names, in the order of the head")
        blueprint = draw_up(
            Resolver(document, registry := Registry(config.plugins)),
            network.inputs,
            names,
            backbone=Chosen(WRAPPED, Wrapped(train="none", head=network.body.head_name, factory=factory)),
            method=config.method,
            seed=config.seed,
            has_source=batches is not None,
        )
        engine = Engine(blueprint, network, config)
        source = None if batches is None else embed_batches(engine, batches, survey=True)
    engine.consolidate(source)
    engine.require_source()
    return engine, registry


def loader_random(seed: int) -> AbstractContextManager[None]:
    """A loader shuffles with the global generator. This spares the caller's, and repeats the order."""
    return RandomState(seed, torch.device("cpu")).active()


def _pairs(batches: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    empty = True
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) < 2:
            raise UserError("source: each batch must be a pair of inputs and labels")
        if not isinstance(batch[1], Tensor | np.ndarray | tuple | list) or getattr(batch[1], "ndim", 1) == 0:
            raise UserError("source: it gives single samples: put it in a `DataLoader`")
        if len(batch[1]):
            empty = False
            yield batch[0], batch[1]
    if empty:
        raise UserError("source: it gave no batch")


def embed_batches(engine: Engine, batches: Iterable[Any], *, survey: bool) -> Source:
    """Read the batches once. The trunk's output goes to a scratch file, as it may be whole images."""
    blueprint = engine.blueprint
    labels, shapes, keys = [], set(), []
    with tempfile.TemporaryFile() as scratch:
        for samples, written in _pairs(batches):
            inputs = prepare_batch(samples, blueprint.inputs, engine.network)
            labels.append(_positions(written, len(inputs), blueprint.classes))
            keys += pair_fingerprints(inputs, labels[-1])
            embedded = engine.survey(inputs, labels[-1]) if survey else engine.trunk(inputs)
            outputs = embedded.float().cpu().numpy()
            shapes.add(outputs.shape[1:])
            scratch.write(outputs.tobytes())
        if len(shapes) > 1:
            raise UserError("source: its batches must all hold inputs of one shape")
        scratch.flush()
        mapped = np.memmap(scratch, np.float32, "r", shape=(len(keys), *shapes.pop()))
    stored = Rows(len(keys), lambda rows: torch.from_numpy(mapped[rows]).to(engine.device))
    return Source(stored, torch.cat(labels).to(engine.device), fingerprint(keys))


def _positions(labels: Any, count: int, classes: Sequence[str]) -> Tensor:
    values = np.asarray(labels.detach().cpu() if isinstance(labels, Tensor) else labels).reshape(-1)
    if values.dtype.kind == "U":
        values = np.array([classes.index(name) if name in classes else -1 for name in values.tolist()])
    if len(values) != count or not np.isin(values, np.arange(len(classes))).all():
        raise UserError(
            f"source: each sample needs one label: a position in the head, from 0 to {len(classes) - 1}, "
            "or one of `classes`"
        )
    return torch.from_numpy(values.astype(np.int64))
