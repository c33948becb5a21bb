"""What `predict` does now, as one ONNX graph: the network, the corrections in it and those of its answers."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.drift.witness import Witness
from ouda_core.engine.engine import Engine
from ouda_core.engine.learner import Learner
from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.model import Layer
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.files import replacing
from ouda_core.trunk.layers import Stops

_LIBRARIES = ("onnx", "onnxscript", "onnxruntime")
# Of a probability, on noise, where a network is at its least stable. Rounding gives far less.
_AGREEMENT = 1e-3


class _Predicting(nn.Module):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        live = engine.live
        self.trunk, self.model, self.fitted_model = engine.trunk.layers, live.model, engine.fitted.model
        self.live, self.fitted = _exportable(live), _exportable(engine.fitted)
        corrects = live is not engine.fitted and live.at_work(live.correcting)
        self.stops = Stops(engine.network, self.trunk, live.model.layers) if corrects else None

    def forward(self, input: Tensor) -> Tensor:
        corrected = False

        def visit(layer: Layer, values: Tensor) -> Tensor:
            nonlocal corrected
            result = self.live.correct_layer(layer, values, track=False)
            corrected = corrected or result is not values
            return result

        def source_logits() -> Tensor:
            plain = _target(self.fitted, self.trunk(input) if corrected else outputs, corrected=False)
            return self.fitted.refine(plain, "predict", lambda: plain.logits)[-1]

        outputs = self.stops.run(visit, input) if self.stops else self.trunk(input)
        target = _target(self.live, outputs, corrected=corrected)
        return self.live.refine(target, "predict", source_logits)[-1].softmax(1)


def _exportable(learner: Learner) -> Learner:
    """With copies of the memories, so that tracing can leave nothing behind in the live ones."""
    scratch = Learner(learner.model, learner.method, learner.seed)
    scratch.restore(learner.state())
    scratch.waiting = learner.waiting
    twins = {id(memory): memory.exportable(learner.model) for memory in scratch.memories}
    scratch.memories, scratch.correcting = (
        list(twins.values()),
        [twins[id(each)] for each in scratch.correcting],
    )
    return scratch


def _target(learner: Learner, outputs: Tensor, *, corrected: bool) -> Embedded:
    def again(
        *, parameters: Mapping[str, Tensor] | None = None, transform: object = None, **_: bool
    ) -> Embedded:
        if transform:
            raise UserError("a memory transforms the inputs as it answers")
        return learner.embed(outputs, parameters, alone=True)

    return replace(again(), corrected=corrected, again=again)


def write_onnx(session: Session, file: Path) -> list[str]:
    """Write the file if it answers as `predict` does, and return what the user should know of it."""
    engine = session.served
    engine.network.require_traceable()
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise UserError(f"writing ONNX needs further libraries: pip install {' '.join(missing)}")
    with engine.random.active(advance=False):
        shape = engine.network.trial_batch(engine.blueprint.inputs).shape[1:]  # type: ignore[union-attr]
        module = _Predicting(engine).eval()
        try:
            content = _traced(engine, module, torch.randn(2, *shape, device=engine.device))
        finally:
            if module.stops:
                module.stops.remove()
        _require_agreement(engine, content, _probe(session.drift.witness, shape))
    with replacing(file) as draft:
        draft.write_bytes(content)
    prepared = ["Its input is pictures as the model's `preprocessing` leaves them, which its metadata has."]
    return prepared * (engine.network.preprocessing is not None) + session.notes


def _traced(engine: Engine, module: nn.Module, example: Tensor) -> bytes:
    try:
        module(example)  # So that caches are filled with real numbers.
        with _quiet():
            program = torch.onnx.export(
                module,
                (example,),
                input_names=["input"],
                output_names=["probabilities"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        preprocessing = engine.network.preprocessing
        program.model.metadata_props.update(
            classes=json.dumps(engine.blueprint.classes),
            columns=json.dumps(engine.blueprint.inputs.columns),
            preprocessing=json.dumps(preprocessing and preprocessing.model_dump(mode="json")),
        )
        # The exporter notes where each operation came from, with the user's own paths.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        engine.network.complete(traced := program.model_proto)
        return traced.SerializeToString()
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise UserError(
            f"the network or `{engine.blueprint.method.label}` cannot be put into ONNX: {cause:.400}"
        ) from error


def _probe(witness: Witness | None, shape: tuple[int, ...]) -> Tensor:
    """Noise; for a table on the source's scale, where the corrections are at work."""
    noise = torch.randn(5, *shape)
    if not (scales := witness and witness.column_scales()) or scales[0].shape != shape:
        return noise
    return (torch.tensor(scales[0]) + noise * torch.tensor(scales[1])).float()


def _require_agreement(engine: Engine, content: bytes, probe: Tensor) -> None:
    """Tracing keeps one way through the code, which may not be that of another batch."""
    import onnxruntime

    expected = engine.answer(engine.receive(probe)).logits.softmax(1).cpu().numpy()
    try:
        runner = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        found = np.concatenate([runner.run(None, {"input": part.numpy()})[0] for part in probe.split(4)])
    except Exception as error:
        raise UserError(f"onnxruntime cannot run this model's ONNX form: {error!s:.400}") from error
    if not (gap := np.abs(found - expected).max()) <= _AGREEMENT:
        raise UserError(
            f"this model's ONNX form departs from `predict` by {gap:.2g} in a probability, so it is not "
            "written. If `precision` is not float32, load the model without it"
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own insides, and logs what an error then repeats."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
