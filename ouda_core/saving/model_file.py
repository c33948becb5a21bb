"""A model as one file: safetensors, with a JSON description in its metadata.

Tensors are named `network.*` (the fitted weights), `fitted.*` (the components as fitted),
`live.*` (what has changed since), `gauge.*` (what drift is measured against) and
`extra.*` (a job's own, in a checkpoint).
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.components import Chosen
from ouda_core.config.settings import Runtime
from ouda_core.engine.engine import Engine
from ouda_core.fitting.estimator import Estimator, Reading, network_around
from ouda_core.fitting.stage import build_network
from ouda_core.fitting.wrapping import Wrapped
from ouda_core.interfaces.backbone import Network, OwnNetwork, Preprocessing
from ouda_core.interfaces.component import Component
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.interfaces.state import under, within
from ouda_core.registry.hooks import PROJECT
from ouda_core.support.errors import UserError
from ouda_core.support.files import write_tensors
from ouda_core.support.isolation import plain_mode
from ouda_core.support.own.fields import Fields
from ouda_core.support.own.head import kept_positions
from ouda_core.support.own.module import UpToHead
from ouda_core.support.versions import VERSION
from ouda_core.trunk.cut import as_module

FORMAT = 2
"""Format 1 is the same without estimators, dict inputs, limited heads, the gauge and the watch."""
MODEL_FILE = "an ouda model (`ouda export` and `save_onnx` write ONNX)"
_METADATA_KEY = "ouda"


class TruncatedModel(UserError):
    """The file is not whole, so no version of ouda can read it."""


class Description(BaseModel):
    """The JSON of a model file. docs/deploy.md explains each key."""

    format: int
    ouda: str
    inputs: InputSpec
    preprocessing: Preprocessing | None
    classes: tuple[str, ...]
    backbone: dict[str, Any]
    head: str | None
    kept: list[int] | None = None
    fields: Fields | None = None
    estimator: Reading | None = None
    method: dict[str, Any]
    method_names: tuple[str, ...]
    origins: dict[str, str] = {}
    reading: dict[str, Any] = {}
    seed: int
    source: str | None
    class_counts: list[int] | None = None
    unchanged: list[str]
    extra: dict[str, Any]


@dataclass(frozen=True)
class ModelFile:
    path: Path
    description: Description
    tensors: dict[str, Tensor]

    @property
    def extra(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self.description.extra, within("extra", self.tensors)


def save_model(
    engine: Engine,
    file: Path,
    extra: Mapping[str, Any] | None = None,
    extra_tensors: Mapping[str, Tensor] | None = None,
) -> None:
    blueprint = engine.blueprint
    fitted, live = engine.fitted.state(), engine.state()
    unchanged = [key for key, value in live.items() if key in fitted and _same(value, fitted[key])]
    network = engine.trunk.layers.state_dict() | within("model.encoder", fitted)
    network |= under("head", within("model.head", fitted))
    body, head = engine.network.body, engine.network.head
    packing = body.packing if isinstance(body, UpToHead) else None
    description = Description(
        format=FORMAT,
        kept=kept_positions(head),
        fields=packing if isinstance(packing, Fields) else None,
        estimator=body.reading if isinstance(body, Estimator) else None,
        ouda=VERSION,
        inputs=blueprint.inputs,
        preprocessing=engine.network.preprocessing,
        classes=blueprint.classes,
        backbone=blueprint.backbone.as_config(),
        head=engine.network.body.head_name if isinstance(engine.network, OwnNetwork) else None,
        method=blueprint.method.as_config(),
        method_names=blueprint.method.names,
        origins=_origins(blueprint),
        reading=dict(blueprint.reading),
        seed=blueprint.seed,
        source=engine.source_fingerprint,
        class_counts=engine.class_counts,
        unchanged=unchanged,
        extra=dict(extra or {}),
    )
    tensors = (
        under("network", network)
        | under("fitted", {key: value for key, value in fitted.items() if not key.startswith("model.")})
        | under("live", {key: live[key] for key in live.keys() - set(unchanged)})
        | under("gauge", engine.watch.gauge_state())
        | under("extra", extra_tensors or {})
    )
    written = description.model_dump(
        exclude={key for key in ("reading", "kept", "fields", "estimator") if not getattr(description, key)}
    )
    write_tensors(file, tensors, {_METADATA_KEY: json.dumps(written)})


def _origins(blueprint: Blueprint) -> dict[str, str]:
    """The package, or the name of the file, of each component that is not built in."""
    method = blueprint.method
    kinds: dict[str, Sequence[Chosen[Component]]] = {
        "backbone": [blueprint.backbone],
        "aligner": method.aligners,
        "memory": method.memories,
    }
    return {
        f"{kind} {each.name}": Path(each.origin).name
        for kind, chosen in kinds.items()
        for each in chosen
        if each.origin not in ("", PROJECT)
    }


def _same(first: Tensor, second: Tensor) -> bool:
    return first.dtype == second.dtype and torch.equal(first, second.to(first.device))


def read_model(file: Path) -> ModelFile:
    if not file.is_file():
        raise UserError(f"{file}: there is no such model file")
    try:
        with safe_open(file, "pt") as opened, torch.inference_mode(False):
            written = json.loads((opened.metadata() or {})[_METADATA_KEY])
            if written["format"] > FORMAT:
                raise UserError(
                    f"{file} has format {written['format']}, and this ouda reads up to {FORMAT}: upgrade it"
                )
            description, names = Description(**written), opened.keys()
            return ModelFile(file, description, {name: opened.get_tensor(name).clone() for name in names})
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error}") from error
    except SafetensorError as error:
        raise TruncatedModel(f"{file} is truncated, or is not a model file: {error}") from error
    except (KeyError, TypeError, json.JSONDecodeError, ValidationError) as error:
        raise UserError(f"{file} holds tensors, but is not a model that ouda saved") from error


def restore_network(saved: ModelFile, blueprint: Blueprint, module: Any = None) -> Network:
    """The network with its fitted weights. A `module` stands in for the code that the backbone names."""
    description = saved.description
    if module is None and isinstance(backbone := blueprint.backbone.component, Wrapped):
        module = backbone.options.factory
    if module is None:
        network = build_network(blueprint, load_weights=False)
    elif description.estimator:
        network = network_around(module, description.inputs, description.estimator)
    elif description.head is None:
        raise UserError(f"{saved.path} was not made from a module of your own: leave `module` out")
    else:
        with plain_mode(torch.device("cpu")):
            shape, preprocessing = description.fields or description.inputs.shape, description.preprocessing
            network = Network.around(
                module, head=description.head, shape=shape, preprocessing=preprocessing, kept=description.kept
            )
    with _fitting(saved):
        as_module(network).load_state_dict(within("network", saved.tensors))
    return replace(network, preprocessing=description.preprocessing)


def restore_engine(saved: ModelFile, blueprint: Blueprint, runtime: Runtime, module: Any = None) -> Engine:
    engine = Engine(blueprint, restore_network(saved, blueprint, module), runtime)
    engine.take_shares(saved.description.class_counts)
    with _fitting(saved), engine.random.active(advance=False):
        fitted = under("model", engine.fitted.model.state_dict()) | within("fitted", saved.tensors)
        engine.fitted.restore(fitted)
        unchanged = {key: fitted[key] for key in saved.description.unchanged}
        engine.restore(unchanged | within("live", saved.tensors))
    engine.watch.restore_gauge(within("gauge", saved.tensors))
    engine.source_fingerprint = saved.description.source
    return engine


@contextmanager
def _fitting(saved: ModelFile) -> Iterator[None]:
    try:
        with plain_mode(torch.device("cpu")):
            yield
    except (RuntimeError, KeyError) as error:
        cause = " ".join(str(error).split())
        raise UserError(
            f"{saved.path} does not fit the network or the method as built here: {cause:.400}"
        ) from error
