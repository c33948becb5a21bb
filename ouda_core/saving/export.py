"""The adapted network as a plain state dict."""

import io
from pathlib import Path

import torch
from torch import Tensor

from ouda_core.engine.engine import Engine
from ouda_core.engine.learner import cut_for
from ouda_core.fitting.estimator import Estimator
from ouda_core.interfaces.backbone import OwnNetwork
from ouda_core.support.errors import UserError
from ouda_core.support.files import replacing, write_tensors
from ouda_core.support.isolation import plain_mode
from ouda_core.trunk.cut import as_module


def exported_weights(engine: Engine) -> dict[str, Tensor]:
    """A copy on the CPU. For a user's own module, it has that module's names."""
    network = engine.network
    if isinstance(network.body, Estimator):
        raise UserError("an estimator has no weights to export: what adapted lies around it, so use `save`")
    if isinstance(network, OwnNetwork):
        with network.whole() as module:
            state = module.state_dict()
    else:
        state = as_module(network).state_dict()
    with plain_mode(engine.device):
        return {
            key: each.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for key, each in state.items()
        }


def write_weights(engine: Engine, file: Path) -> None:
    if file.suffix == ".safetensors":
        write_tensors(file, exported_weights(engine))
        return
    # Through a buffer, since `torch.save` reports a full disk as a fault of its own.
    torch.save(exported_weights(engine), buffer := io.BytesIO())
    with replacing(file) as draft:
        draft.write_bytes(buffer.getbuffer())


def left_behind(engine: Engine) -> list[str]:
    """What of the adaptation the weights do not hold."""
    method = engine.blueprint.method
    notes = []
    answering = [
        each
        for each in method.memories
        if each.component.has("refine") or each.component.has("correct_layer")
    ]
    if refining := ", ".join(f"`{each.name}`" for each in answering):
        changes = method.descends or cut_for(method).statistics
        share = "Part of the adaptation" if changes else "All of the adaptation"
        notes.append(f"{share} lives in memories ({refining}), not in the weights, which answer without it.")
    if method.settings.statistics == "batch":
        notes.append(
            "On the stream, batch norm used each batch's statistics. The weights hold their average."
        )
    return notes
