"""The adapted network as a plain state dict."""

import io
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ouda_core.config.components import Chosen
from ouda_core.interfaces.method import Memory
from ouda_core.saving.onnx_file import write_onnx
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.files import replacing, write_tensors
from ouda_core.support.isolation import plain_mode

_TORCH = (".pt", ".pth", ".bin", ".ckpt", ".tar", ".torch", ".pkl", "")


def exported_weights(session: Session) -> dict[str, Tensor]:
    """A copy on the CPU, of the model that is being served. A user's own module keeps its names."""
    engine = session.served
    state = engine.network.weights()
    _require_adaptation_in_weights(session)
    with plain_mode(engine.device):
        return {
            key: each.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for key, each in state.items()
        }


def writer_for(file: Path) -> Callable[[Session, Path], list[str]]:
    """What writes the format that the name promises, and returns what the user should know of the file."""
    writers = {".onnx": write_onnx, ".safetensors": _write_safetensors} | dict.fromkeys(_TORCH, _write_torch)
    if file.suffix.lower() not in writers:
        raise UserError(f"{file}: ouda writes no `{file.suffix}` file. Choose .onnx, .safetensors or .pt")
    return writers[file.suffix.lower()]


def _write_safetensors(session: Session, file: Path) -> list[str]:
    write_tensors(file, exported_weights(session))
    return left_behind(session)


def _write_torch(session: Session, file: Path) -> list[str]:
    # Through a buffer, since `torch.save` reports a full disk as a fault of its own.
    torch.save(exported_weights(session), buffer := io.BytesIO())
    with replacing(file) as draft:
        draft.write_bytes(buffer.getbuffer())
    return left_behind(session)


def _answering(session: Session) -> list[Chosen[Memory]]:
    """The memories that have a part in what `predict` answers now."""
    engine, has_labels = session.served, session.scores.comparison.samples > 0
    return [
        chosen
        for chosen in engine.blueprint.method.memories
        if ((each := chosen.component).has("refine") or each.has("correct_layer"))
        and (has_labels or not each.has("learn_from_labels") or each.has("observe"))
    ]


def _require_adaptation_in_weights(session: Session) -> None:
    """Refuse weights that hold none of the adaptation, or that follow layers which a memory corrects."""
    engine = session.served
    if engine.live is engine.fitted or not engine.steps:
        return
    if (at_work := [each for each in _answering(session) if engine.live.at_work([each.component])]) and (
        _lies_outside(session)
    ):
        raise UserError(
            f"what the model has adapted lives in memories ({_listed(at_work)}), so weights alone would not "
            "answer as it does. Export it to a .onnx file (`save_onnx`), or keep the model file. "
            "For the weights as they were fitted, `reset` it first"
        )


def _lies_outside(session: Session) -> bool:
    engine = session.engine
    probe = engine.receive(engine.network.trial_batch(engine.blueprint.inputs))
    adapted = engine.answer(probe)
    if adapted.target.corrected:  # Weights that have learnt would also miss the input that they learnt on.
        return True
    fitted = engine.fitted.model.state_dict()
    if not all(torch.equal(each, fitted[key]) for key, each in engine.live.model.state_dict().items()):
        return False
    # A memory may change only the stream's answers, or only those near a late label.
    health = session.health()
    taught = health.labelled and engine.live.learning
    return bool(health.changed or taught) or not torch.allclose(
        adapted.logits, probe.source_logits(), atol=1e-4
    )


def _listed(memories: list[Chosen[Memory]]) -> str:
    return ", ".join(f"`{each.name}`" for each in memories)


def left_behind(session: Session) -> list[str]:
    """What of the answers the weights do not hold."""
    engine = session.served
    if engine.live is engine.fitted:
        return [*session.notes, "So these are the source model's weights."]
    method, notes = engine.blueprint.method, []
    if answering := _answering(session):
        notes.append(
            f"Part of the method lives in memories ({_listed(answering)}), and the weights answer without it."
        )
    if method.settings.statistics == "batch":
        notes.append(
            "On the stream, batch norm used each batch's statistics. The weights hold their average."
        )
    return notes + session.notes
