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

from ouda_core.engine import serving
from ouda_core.engine.engine import Engine
from ouda_core.engine.learner import Learner
from ouda_core.interfaces.backbone import OwnNetwork
from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.model import Layer
from ouda_core.support.errors import UserError
from ouda_core.support.files import replacing
from ouda_core.trunk.cut import example_input
from ouda_core.trunk.layers import Stops

_LIBRARIES = ("onnx", "onnxscript", "onnxruntime")
# Of a probability, on noise, where a network is at its least stable. Rounding gives far less.
_AGREEMENT = 1e-3


class _Predicting(nn.Module):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        live = engine.fitted if engine.watch.fallback else engine.live
        self.trunk, self.model, self.fitted_model = engine.trunk.layers, live.model, engine.fitted.model
        self.live, self.fitted = _exportable(live), _exportable(engine.fitted)
        correcting = [each for each in self.live.memories if each.has("correct_layer")]
        self.correcting = correcting if live is engine.live and live.model.layers else []
        self.stops = Stops(self.trunk, live.model.layers, autocasts=False) if self.correcting else None

    def forward(self, input: Tensor) -> Tensor:
        corrected = False

        def visit(layer: Layer, values: Tensor) -> Tensor:
            nonlocal corrected
            result = values
            for memory in self.correcting:
                result = memory.correct_layer(self.model, layer, result, False)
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
    scratch = Learner(learner.model, learner.method)
    scratch.restore(learner.state())
    scratch.memories = [memory.exportable(learner.model) for memory in scratch.memories]
    return scratch


def _target(learner: Learner, outputs: Tensor, *, corrected: bool) -> Embedded:
    def again(*, parameters: Mapping[str, Tensor] | None = None, transform: object = None) -> Embedded:
        if transform:
            raise UserError("a memory transforms the inputs as it answers")
        return learner.embed(outputs, parameters, alone=True)

    return replace(again(), corrected=corrected, again=again)


def write_onnx(engine: Engine, file: Path) -> list[str]:
    """Write the file if it answers as `predict` does, and return what the user should know of it."""
    _require_exportable(engine)
    with engine.random.active(advance=False):
        shape = example_input(engine.network, engine.blueprint.inputs).shape[1:]  # type: ignore[union-attr]
        module = _Predicting(engine).eval()
        try:
            content = _traced(engine, module, torch.randn(2, *shape, device=engine.device))
        finally:
            if module.stops:
                module.stops.remove()
        _require_agreement(engine, content, _probe(engine, shape))
    with replacing(file) as draft:
        draft.write_bytes(content)
    prepared = ["Its input is pictures as the model's `preprocessing` leaves them, which its metadata has."]
    return prepared * (engine.network.preprocessing is not None) + engine.watch.notes


def _require_exportable(engine: Engine) -> None:
    network = engine.network
    if not isinstance(example_input(network, engine.blueprint.inputs), Tensor):
        raise UserError("ouda cannot put an estimator into ONNX: use `save`, and serve it from Python")
    if engine.blueprint.inputs.kind in ("tokens", "fields"):
        raise UserError(
            "an ONNX file is written only for a model that takes one tensor of floats: use `save`"
        )
    if isinstance(network, OwnNetwork) and network.body.mixes_samples:
        raise UserError("the module's answer to a sample depends on its batch, so it is not put into ONNX")
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise UserError(f"writing ONNX needs further libraries: pip install {' '.join(missing)}")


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
        return program.model_proto.SerializeToString()
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise UserError(
            f"the network or `{engine.blueprint.method.label}` cannot be put into ONNX: {cause:.400}"
        ) from error


def _probe(engine: Engine, shape: tuple[int, ...]) -> Tensor:
    """Noise; for a table on the source's scale, where the corrections are at work."""
    noise, gauge = torch.randn(5, *shape), engine.watch.gauge
    if gauge is None or gauge.centre.shape != shape or gauge.transform.ndim != 1:
        return noise
    return (noise / torch.from_numpy(gauge.transform) + torch.from_numpy(gauge.centre)).float()


def _require_agreement(engine: Engine, content: bytes, probe: Tensor) -> None:
    """Tracing keeps one way through the code, which may not be that of another batch."""
    import onnxruntime

    expected = serving.answer(engine, engine.receive(probe)).logits.softmax(1).cpu().numpy()
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        found = np.concatenate([session.run(None, {"input": part.numpy()})[0] for part in probe.split(4)])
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
