"""The adapted network as a plain state dict."""

import io
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ouda_core.engine.engine import Engine
from ouda_core.engine.forking import forked
from ouda_core.engine.learner import cut_for
from ouda_core.fitting.estimator import Estimator
from ouda_core.interfaces.backbone import OwnNetwork
from ouda_core.saving.onnx_file import write_onnx
from ouda_core.support.errors import UserError
from ouda_core.support.files import replacing, write_tensors
from ouda_core.support.isolation import plain_mode
from ouda_core.trunk.cut import as_module

_TORCH = (".pt", ".pth", ".bin", ".ckpt", ".tar", ".torch", ".pkl", "")


def exported_weights(engine: Engine) -> dict[str, Tensor]:
    """A copy on the CPU, of the model that is being served. A user's own module keeps its names."""
    if engine.watch.fallback:
        (engine := forked(engine)).reset()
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


def writer_for(file: Path) -> Callable[[Engine, Path], list[str]]:
    """What writes the format that the name promises, and returns what the user should know of the file."""
    writers = {".onnx": write_onnx, ".safetensors": _write_safetensors} | dict.fromkeys(_TORCH, _write_torch)
    if file.suffix.lower() not in writers:
        raise UserError(f"{file}: ouda writes no `{file.suffix}` file. Choose .onnx, .safetensors or .pt")
    return writers[file.suffix.lower()]


def _write_safetensors(engine: Engine, file: Path) -> list[str]:
    write_tensors(file, exported_weights(engine))
    return left_behind(engine)


def _write_torch(engine: Engine, file: Path) -> list[str]:
    # Through a buffer, since `torch.save` reports a full disk as a fault of its own.
    torch.save(exported_weights(engine), buffer := io.BytesIO())
    with replacing(file) as draft:
        draft.write_bytes(buffer.getbuffer())
    return left_behind(engine)


def left_behind(engine: Engine) -> list[str]:
    """What of the adaptation the weights do not hold."""
    method = engine.blueprint.method
    if engine.watch.fallback:
        return [*engine.watch.notes, "So these are the source model's weights."]
    notes = []
    answering = [
        each
        for each in method.memories
        if (each.component.has("refine") or each.component.has("correct_layer"))
        and (
            engine.watch.comparison.samples
            or not each.component.has("learn_from_labels")
            or each.component.has("observe")
        )
    ]
    if refining := ", ".join(f"`{each.name}`" for each in answering):
        changes = method.descends or cut_for(method).statistics
        share = "Part of the adaptation" if changes else "All of the adaptation"
        notes.append(f"{share} lives in memories ({refining}), not in the weights, which answer without it.")
    if method.settings.statistics == "batch":
        notes.append(
            "On the stream, batch norm used each batch's statistics. The weights hold their average."
        )
    return notes + engine.watch.notes
