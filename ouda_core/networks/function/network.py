"""A function of pictures, as a network with no layers whose features are its log probabilities."""

import weakref
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from ouda_core.inputs.prepare import ReadSamples, prepare_read
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.batches import Intake
from ouda_core.networks.function.answers import Scores, checked_scores, log_probabilities, table_in
from ouda_core.networks.function.onnx import OnnxFile, Runner, is_session
from ouda_core.networks.function.pictures import Form, Pictures, blocks_of, colours_of, white_of
from ouda_core.networks.function.splicing import splice, stand_in
from ouda_core.networks.network import Network, moved
from ouda_core.support.errors import UserError
from ouda_core.support.suffixes import is_onnx_file

# Memories see a larger picture at this size. Networks shrink it further.
_LONGEST_SIDE = 512
_USUAL_SHAPE = (3, 224, 224)
# So many answers tell logits from probabilities.
_FIRST_ASKED = 8
_LOUDEST = 10


class Signature(BaseModel):
    """What a model file keeps of a function."""

    shape: tuple[int, ...]
    """Of a picture as memories see it."""
    white: float | None = None
    output: str | None = None
    scores: Scores | None = None
    """None leaves it to each answer."""
    width: int = 0
    """How many scores it gives each picture."""
    kept: list[int] | None = None
    is_file: bool = False
    """Whether the model file holds it."""

    @property
    def classes(self) -> int:
        return len(self.kept) if self.kept else max(self.width, 2)


def is_function(model: Any) -> bool:
    if isinstance(model, nn.Module):
        is_exported = isinstance(model, torch.fx.GraphModule) and "eval" in vars(model)
        return (
            is_exported
            or isinstance(model, torch.jit.ScriptModule)
            or any(map(_is_quantised, model.modules()))
        )
    if hasattr(model, "predict_proba") or isinstance(model, type):
        return False
    return callable(model) or is_session(model) or is_onnx_file(model)


def _is_quantised(layer: nn.Module) -> bool:
    """Where only the linear layers are, floats flow between the layers, and can be corrected there."""
    return ".quantized." in type(layer).__module__ and len(getattr(layer, "kernel_size", ())) == 2


class _Closed:
    """A copy of a module in eval mode, kept out of sight of all that looks for layers."""

    def __init__(self, module: nn.Module) -> None:
        self._module = deepcopy(module)
        for layer in self._module.modules():
            if getattr(layer, "training", False):  # A frozen one has no mode.
                layer.training = False
        self._device = next((each.device for each in module.parameters()), None)

    def __call__(self, batch: Any) -> Any:
        batch = torch.from_numpy(batch) if isinstance(batch, np.ndarray) else batch
        return self._module(batch.to(self._device) if isinstance(batch, Tensor) else batch)


def callable_of(model: Any) -> Callable[[Any], Any]:
    if is_onnx_file(model):
        return OnnxFile(model)
    if is_session(model):
        return Runner(model)
    if isinstance(model, nn.Module):
        return _Closed(model)
    if not callable(model):
        raise UserError(f"module: it must be the function that was wrapped, but is a {type(model).__name__}")
    return model


@dataclass(frozen=True)
class OfRows:
    """A function of a table's rows or of texts, as an estimator."""

    function: Callable[[Any], Any]

    def predict_proba(self, rows: Any) -> np.ndarray:
        table = table_in(self.function(rows), np.shape(rows)[0], None)[1]
        return log_probabilities(table, checked_scores(table, None)).exp().numpy()


class Function(nn.Module):
    """Calls the caller's function, with the pictures in the caller's form."""

    def __init__(self, function: Callable[[Any], Any], signature: Signature) -> None:
        super().__init__()
        self.function, self.signature = function, signature
        self.form: Form | None = None
        """Of the latest batch, for the pictures that ouda makes itself."""
        self.passing: weakref.ref[Pictures] | None = None
        """The batch on its way here, which a correction turns into a plain tensor."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"passing": None}

    def take(self, batch: Any) -> Tensor:
        if (isinstance(batch, list | tuple) and not batch) or getattr(batch, "shape", ())[:1] == (0,):
            return torch.empty(0)
        blocks = blocks_of(batch)
        self.form = Form.of(batch, blocks[0], self.signature.white)
        return Pictures.of(self.form.floats(blocks, self.signature.shape), batch)

    def table(self, values: Tensor, original: Pictures | None) -> tuple[str, Tensor]:
        form = self.form or Form.of(values, values[:0].numpy(force=True), self.signature.white)
        with form.handed(values, original) as batch:
            try:
                output = self.function(batch)
            except (UserError, MemoryError, torch.OutOfMemoryError, OSError):
                raise  # A service that is down is no fault of the input, and its caller may try again.
            except Exception as error:
                cause = " ".join(str(error).split())[-400:]
                raise UserError(
                    f"the model fails on these pictures: {type(error).__name__}: {cause}"
                ) from error
        return table_in(output, len(values), self.signature.output)

    def forward(self, values: Tensor) -> Tensor:
        known = self.signature
        if torch.compiler.is_exporting() and isinstance(self.function, OnnxFile):
            table = stand_in(self.function, values.clamp(0, 1) if known.white else values, known.width)
            return log_probabilities(table, known.scores, known.kept)
        original = values if isinstance(values, Pictures) else self.passing() if self.passing else None
        if original is not None and original.given is None:
            return torch.zeros(len(values), known.classes, device=values.device)
        table = self.table(values, original)[1]
        if max(table.shape[1], 2) != max(known.width, 2):
            raise UserError(f"the model answers with {table.shape[1]} scores, but has {known.width} classes")
        return log_probabilities(table, checked_scores(table, known.scores), known.kept).to(values.device)


@dataclass(kw_only=True)
class FunctionNetwork(Network):
    """Only its input can be corrected. Pictures that are not corrected reach it as they were given."""

    body: Function
    names: Sequence[str] | None = None
    """Of the classes, if the model has them."""
    has_gradients = False

    @classmethod
    def of(cls, model: Any, signature: Signature, preprocessing: Preprocessing | None) -> "FunctionNetwork":
        """Without a `model`, an ONNX file that a saved state will fill."""
        function = OnnxFile(None) if model is None else callable_of(model)
        signature = signature.model_copy(update={"is_file": isinstance(function, OnnxFile)})
        return cls(body=Function(function, signature), head=nn.Identity(), preprocessing=preprocessing)

    @property
    def inputs(self) -> InputSpec:
        scale = self.preprocessing.pixel_range if self.preprocessing else None
        return InputSpec(kind="images", shape=self.body.signature.shape, pixel_range=scale)

    @property
    def classes(self) -> int:
        return self.body.signature.classes

    def take(self, batch: Any, spec: InputSpec) -> Tensor:
        if self.preprocessing and not _are_floats(batch):
            batch = Intake(spec, self.preprocessing)(batch)
        return self.body.take(batch)

    def take_read(self, samples: ReadSamples) -> Tensor:
        return self.body.take(prepare_read(samples, self.preprocessing) if self.preprocessing else samples)

    def trial_batch(self, spec: InputSpec) -> Tensor:
        return Pictures.of(torch.zeros(1, *self.body.signature.shape), None)

    def placed(self, inputs: Tensor, device: torch.device) -> Tensor:
        self.body.passing, there = None, moved(inputs, device)
        if isinstance(inputs, Pictures):
            there = inputs if there is inputs else Pictures.of(there, inputs.given)
            self.body.passing = weakref.ref(there)
        return there

    @property
    def shows_its_habits(self) -> bool:
        return False

    @property
    def takes_noise(self) -> bool:
        return False

    def require_traceable(self) -> None:
        file, known = self.body.function, self.body.signature
        if not isinstance(file, OnnxFile):
            raise UserError(
                "ouda cannot put a function into ONNX: use `save`, or wrap an ONNX file by its path"
            )
        if file.runner.size not in (None, 1):
            raise UserError(
                f"the ONNX model takes batches of just {file.runner.size}: export it for 1, or any"
            )
        is_plain = file.runner.has_channels_first and known.white in (None, 1) and not file.runner.takes_bytes
        if not (self.preprocessing or (is_plain and known.scores)):
            raise UserError("to write this ONNX model with its corrections, wrap it with `preprocessing`")

    def complete(self, traced: Any) -> None:
        assert isinstance(self.body.function, OnnxFile)
        splice(traced, self.body.function, str(self.body.signature.output))

    def own_labels(self, classes: Sequence[str]) -> Sequence[Any]:
        return ()

    def weights(self) -> dict[str, Tensor]:
        raise UserError("the model cannot be opened, and what adapted lies around it: keep the model file")

    def own_model(self) -> Any:
        return None if self.body.signature.is_file else self.body.function

    def recipe(self) -> dict[str, Any]:
        return {"function": self.body.signature}


def _are_floats(batch: Any) -> bool:
    first = batch[0] if isinstance(batch, list | tuple) and batch else batch
    if isinstance(first, Tensor):
        return first.is_floating_point()
    return isinstance(first, np.ndarray) and first.dtype.kind == "f"


def examine(
    model: Any,
    *,
    pictures: Any = None,
    shape: Sequence[int] | None = None,
    preprocessing: Preprocessing | None = None,
    head: str | None = None,
    kept: Sequence[int] | None = None,
    width: int = 0,
) -> FunctionNetwork:
    """What the function takes and gives, as a few `pictures` show. Without any, only torch's and ONNX's
    models are asked, as no other is known to take made-up floats."""
    network = FunctionNetwork.of(model, Signature(shape=_USUAL_SHAPE, output=head), preprocessing)
    body, known = network.body, network.body.signature
    runner = body.function.runner if isinstance(body.function, OnnxFile) else body.function
    in_bytes = isinstance(runner, Runner) and runner.takes_bytes
    if isinstance(runner, Runner):
        if not runner.takes_pictures:
            raise UserError("the ONNX model takes no pictures. For a table, wrap its session with `source`")
        network.preprocessing = preprocessing = preprocessing or runner.preprocessing
        network.names, shape = runner.classes, shape or runner.shape
    if preprocessing:
        known.shape = shape = (preprocessing.channels, *preprocessing.size)
        known.white = 1 if in_bytes else None
    elif pictures is not None:
        known.shape, known.white = _typical_shape(blocks := blocks_of(pictures)), white_of(blocks)
    elif shape:
        known.shape = _typical_shape(blocks_of(np.zeros((1, *shape), np.uint8)))
    if pictures is None and isinstance(runner, Runner | _Closed) and (shape or not width):
        pictures = _made_up(shape or known.shape, in_bytes=in_bytes)
    if pictures is not None:
        asked: Any = network.take(pictures[:_FIRST_ASKED], network.inputs)
        known.output, table = body.table(asked, asked)
        known.scores, width = checked_scores(table, None), table.shape[1]
    if not width:
        raise UserError(
            "give `source`, or a list of all the `classes`: a function does not say what it answers"
        )
    if kept is not None and not (len(kept) > 1 and max(kept) < width):
        raise UserError(f"classes: a mapping needs two or more positions, from 0 to {width - 1}")
    network.names = network.names if len(network.names or ()) == max(width, 2) else None
    known.width, known.kept = width, None if kept is None else list(kept)
    return network


def _made_up(shape: Sequence[int], *, in_bytes: bool) -> Tensor:
    """Noise, in part so loud that logits will not stay between 0 and 1."""
    noise = torch.rand(_FIRST_ASKED, *shape, generator=torch.Generator().manual_seed(0))
    loudness = torch.linspace(-_LOUDEST, _LOUDEST, len(noise)).view(-1, *[1] * len(shape))
    return (noise * loudness).sigmoid() if in_bytes else noise * loudness


def _typical_shape(blocks: Sequence[np.ndarray]) -> tuple[int, ...]:
    shapes = np.array([colours_of(each).shape[1:] for each in blocks])
    sides = np.median(shapes[:, 1:], 0)
    sides = np.ceil(sides * min(1, _LONGEST_SIDE / sides.max()))
    return (int(shapes[:, 0].max()), *map(int, sides))
