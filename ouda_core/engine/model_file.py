"""A model as one file: safetensors, with a JSON description in its metadata.

Tensors are named `network.*` (the fitted weights), `fitted.*` (the components as fitted),
`live.*` (what has changed since) and `extra.*` (a job's own, in a checkpoint).
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ouda_core.config.blueprint import Blueprint, draw_up
from ouda_core.config.components import Resolver
from ouda_core.config.document import Document
from ouda_core.engine.cut import as_module
from ouda_core.engine.engine import Engine
from ouda_core.engine.files import write_tensors
from ouda_core.engine.fitting import build_network
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.interfaces.errors import UserError
from ouda_core.interfaces.state import under, within
from ouda_core.registry.catalogue import Registry

FORMAT = 1
_METADATA_KEY = "ouda"


@dataclass(frozen=True)
class ModelFile:
    path: Path
    description: dict[str, Any]
    tensors: dict[str, Tensor]

    @property
    def extra(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self.description["extra"], within("extra", self.tensors)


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
    description = {
        "format": FORMAT,
        "ouda": version("ouda"),
        "inputs": blueprint.inputs.model_dump(mode="json"),
        "classes": blueprint.classes,
        "backbone": blueprint.backbone.as_config(),
        "method": blueprint.method.as_config(),
        "method_names": blueprint.method.names,
        "seed": blueprint.seed,
        "source": engine.source_fingerprint,
        "unchanged": unchanged,
        "extra": dict(extra or {}),
    }
    tensors = (
        under("network", network)
        | under("fitted", {key: value for key, value in fitted.items() if not key.startswith("model.")})
        | under("live", {key: live[key] for key in live.keys() - set(unchanged)})
        | under("extra", extra_tensors or {})
    )
    write_tensors(file, tensors, {_METADATA_KEY: json.dumps(description)})


def _same(first: Tensor, second: Tensor) -> bool:
    return first.dtype == second.dtype and torch.equal(first, second)


def read_model(file: Path) -> ModelFile:
    if not file.is_file():
        raise UserError(f"{file}: there is no such model file")
    try:
        with safe_open(file, "pt") as opened:
            description = json.loads((opened.metadata() or {})[_METADATA_KEY])
            if description["format"] > FORMAT:
                raise UserError(
                    f"{file} has format {description['format']}, and this ouda reads up to {FORMAT}: upgrade it"
                )
            names = opened.keys()
            return ModelFile(file, description, {name: opened.get_tensor(name).clone() for name in names})
    except (SafetensorError, OSError) as error:
        raise UserError(f"{file} is truncated, or is not a model file: {error}") from error
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise UserError(f"{file} holds tensors, but is not a model that ouda saved") from error


def saved_blueprint(saved: ModelFile, plugins: Sequence[Path] = ()) -> Blueprint:
    description = saved.description
    blueprint = draw_up(
        Resolver(Document.of({}, str(saved.path)), Registry(plugins)),
        InputSpec(**description["inputs"]),
        description["classes"],
        backbone=description["backbone"],
        method=description["method"],
        seed=description["seed"],
    )
    return replace(blueprint, method=replace(blueprint.method, names=tuple(description["method_names"])))


def restore_engine(saved: ModelFile, blueprint: Blueprint, device: torch.device) -> Engine:
    network = build_network(blueprint, load_weights=False)
    as_module(network).load_state_dict(within("network", saved.tensors))
    engine = Engine(blueprint, network, device)
    fitted = under("model", engine.fitted.model.state_dict()) | within("fitted", saved.tensors)
    with engine.random.active(advance=False):
        engine.fitted.restore(fitted)
    unchanged = {key: fitted[key] for key in saved.description["unchanged"]}
    engine.restore(unchanged | within("live", saved.tensors))
    engine.source_fingerprint = saved.description["source"]
    return engine
