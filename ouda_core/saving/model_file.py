"""A model as one file: safetensors, with a JSON description in its metadata.

Tensors are named `network.*` (the fitted weights), `fitted.*` (the components as fitted),
`live.*` (what has changed since), a witness's name and `.*` (what drift is measured against),
`rehearsed.*` (what the other monitors took from the source) and `extra.*` (a job's own, in a checkpoint).
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.components import Chosen
from ouda_core.config.settings import Runtime
from ouda_core.drift.gauge import Gauge
from ouda_core.drift.samples.witness import SampleWitness
from ouda_core.drift.table.witness import TableWitness
from ouda_core.drift.witness import Witness
from ouda_core.engine.engine import Engine
from ouda_core.fitting.stage import build_network
from ouda_core.fitting.wrapping import Wrapped
from ouda_core.interfaces.component import Component
from ouda_core.interfaces.state import under, within
from ouda_core.networks.network import Network
from ouda_core.networks.recipe import Recipe
from ouda_core.registry.hooks import PROJECT
from ouda_core.saving.migration import migrate
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.files import write_tensors
from ouda_core.support.hashing import fingerprint
from ouda_core.support.isolation import plain_mode
from ouda_core.support.versions import VERSION

FORMAT = 3
"""Format 1 has no estimators, dict inputs, limited heads, gauge or watch. migration.py has the rest."""
MODEL_FILE = "an ouda model (`ouda export` and `save_onnx` write ONNX)"
FLEET = "fleet"
"""Where `extra` has this key, the file also holds the states of a fleet's keys."""
_METADATA_KEY = "ouda"
_WITNESSES: tuple[type[Witness], ...] = (SampleWitness, TableWitness, Gauge)


class TruncatedModel(UserError):
    """The file is not whole, so no version of ouda can read it."""


class Description(Recipe):
    """The JSON of a model file. docs/deploy.md explains each key."""

    format: int
    ouda: str
    classes: tuple[str, ...]
    backbone: dict[str, Any]
    method: dict[str, Any]
    method_names: tuple[str, ...]
    origins: dict[str, str] = Field(default_factory=dict)
    reading: dict[str, Any] = Field(default_factory=dict)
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
    session: Session,
    file: Path,
    extra: Mapping[str, Any] | None = None,
    extra_tensors: Mapping[str, Tensor] | None = None,
) -> None:
    engine, witness = session.engine, session.drift.witness
    blueprint, fitted, live = engine.blueprint, engine.fitted.state(), session.state()
    unchanged = [key for key, value in live.items() if key in fitted and _same(value, fitted[key])]
    network = engine.trunk.layers.state_dict() | within("model.encoder", fitted)
    network |= under("head", within("model.head", fitted))
    description = Description(
        **engine.network.recipe(),
        format=FORMAT,
        ouda=VERSION,
        inputs=blueprint.inputs,
        preprocessing=engine.network.preprocessing,
        measured=engine.network.measured,
        reach=engine.network.reach,
        classes=blueprint.classes,
        backbone=blueprint.backbone.as_config(),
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
        | under("extra", extra_tensors or {})
    )
    tensors |= under("rehearsed", {key: torch.tensor(each) for key, each in session.rehearsed.items()})
    if witness:
        tensors |= under(witness.name, {key: torch.tensor(each) for key, each in witness.state().items()})
    optional = ("reading", "kept", "fields", "measured", "estimator", "function")
    written = description.model_dump(
        exclude={key for key in optional if getattr(description, key) in (None, {})}
    )
    written = json.loads(json.dumps(written))  # As it will be read.
    write_tensors(
        file, tensors, {_METADATA_KEY: json.dumps(written | {"checksum": _checksum(written, tensors)})}
    )


def _checksum(written: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    layout = {key: (str(each.dtype), each.shape) for key, each in tensors.items()}
    return fingerprint([written, layout], dict(sorted(tensors.items())))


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
            names = opened.keys()
            tensors = {name: opened.get_tensor(name).clone() for name in names}
            if (checksum := written.pop("checksum", None)) and checksum != _checksum(written, tensors):
                raise TruncatedModel(
                    f"{file} is damaged: it has changed since it was saved. Use another copy"
                )
            migrate(written, tensors)
            return ModelFile(file, Description(**written), tensors)
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error}") from error
    except (SafetensorError, json.JSONDecodeError) as error:
        raise TruncatedModel(f"{file} is truncated or damaged, or is not a model file: {error}") from error
    except (KeyError, TypeError, ValidationError) as error:
        raise UserError(f"{file} holds tensors, but is not a model that ouda saved") from error


def restore_network(saved: ModelFile, blueprint: Blueprint, module: Any = None) -> Network:
    """The network with its fitted weights. A `module` stands in for the code that the backbone names."""
    description = saved.description
    if module is None and isinstance(backbone := blueprint.backbone.component, Wrapped):
        module = backbone.options.factory
    network = (
        build_network(blueprint, load_weights=False)
        if module is None and not description.holds_model
        else description.around(module, saved.path)
    )
    with _fitting(saved):
        network = description.loaded(network, within("network", saved.tensors), saved.path)
    return replace(
        network,
        preprocessing=description.preprocessing,
        measured=description.measured,
        reach=description.reach,
    )


def blank_session(saved: ModelFile, blueprint: Blueprint, runtime: Runtime, module: Any = None) -> Session:
    """With what the file knows of the network and the source, and nothing of any method."""
    session = Session(Engine(blueprint, restore_network(saved, blueprint, module), runtime))
    session.engine.take_shares(saved.description.class_counts)
    session.rehearsed = {key: each.numpy() for key, each in within("rehearsed", saved.tensors).items()}
    for kind in _WITNESSES:
        if state := within(kind.name, saved.tensors):
            session.drift.witness = kind.of_state({key: value.numpy() for key, value in state.items()})
    return session


def restore_session(saved: ModelFile, blueprint: Blueprint, runtime: Runtime, module: Any = None) -> Session:
    engine = (session := blank_session(saved, blueprint, runtime, module)).engine
    with _fitting(saved), engine.random.active(advance=False):
        fitted = under("model", engine.fitted.model.state_dict()) | within("fitted", saved.tensors)
        engine.fitted.restore(fitted)
        unchanged = {key: fitted[key] for key in saved.description.unchanged}
        session.restore(unchanged | within("live", saved.tensors))
    engine.source_fingerprint = saved.description.source
    return session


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
