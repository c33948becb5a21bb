"""An onnxruntime session, or an ONNX file, as a function."""

import json
import sys
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.networks.function.pictures import has_channels_last
from ouda_core.support.errors import UserError

_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
# Resizing floats overshoots a little.
_BRIGHTEST = 1.5


def is_session(model: Any) -> bool:
    return "onnxruntime" in sys.modules and isinstance(model, sys.modules["onnxruntime"].InferenceSession)


def _require(*libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        raise UserError(f"an ONNX model needs further libraries: pip install {' '.join(missing)}")


class Runner:
    """Brings a batch into the session's layout, type and batch size."""

    def __init__(self, session: Any) -> None:
        self._session, inputs = session, session.get_inputs()
        kind = inputs[0].type.removeprefix("tensor(").removesuffix(")") if len(inputs) == 1 else None
        if kind not in _TYPES or len(inputs[0].shape) < 2:
            found = ", ".join(f"`{each.name}`, a {each.type} of {each.shape}" for each in inputs)
            raise UserError(
                f"the ONNX model must take one batch of floats or bytes, but takes {found}. "
                "In Python, wrap a function that runs it"
            )
        self.name, self._type = inputs[0].name, _TYPES[kind]
        self.size, *self._shape = (each if isinstance(each, int) else None for each in inputs[0].shape)
        self._notes = session.get_modelmeta().custom_metadata_map

    @property
    def takes_pictures(self) -> bool:
        return len(self._shape) in (2, 3)

    @property
    def takes_bytes(self) -> bool:
        return self._type is np.uint8

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Of one input, if the model fixes it."""
        return None if None in self._shape else tuple(self._shape)  # type: ignore[arg-type]

    @property
    def classes(self) -> list[str] | None:
        """As `save_onnx` notes them. Other programs use the same key in other ways."""
        names = self._note("classes")
        return list(map(str, names)) if isinstance(names, list) else None

    @property
    def preprocessing(self) -> Preprocessing | None:
        """As `save_onnx` notes it. Bytes need only be brought to the model's size."""
        if isinstance(noted := self._note("preprocessing"), dict) and (
            noted.keys() == Preprocessing.model_fields.keys()
        ):
            return Preprocessing(**noted)
        if not self.takes_bytes or not (shape := self.shape) or len(shape) != 3:
            return None
        channels, *size = (shape[2], *shape[:2]) if has_channels_last(shape) else shape
        return Preprocessing(size=size, channels=channels) if channels in (1, 3) else None  # type: ignore[arg-type]

    def _note(self, key: str) -> Any:
        try:
            return json.loads(self._notes.get(key, "null"))
        except ValueError:
            return None

    def __call__(self, batch: Any) -> dict[str, np.ndarray]:
        values = self._laid_out(self._typed(np.asarray(batch.cpu() if isinstance(batch, Tensor) else batch)))
        names = [each.name for each in self._session.get_outputs() if each.type.startswith("tensor")]
        size, pieces = self.size or len(values), []
        for start in range(0, len(values), size):
            piece = values[start : start + size]
            whole = np.resize(piece, (size, *piece.shape[1:])) if len(piece) < size else piece
            outputs = self._session.run(names, {self.name: np.ascontiguousarray(whole)})
            pieces.append([each.reshape(size, -1)[: len(piece)] for each in outputs])
        return {name: np.concatenate(each) for name, *each in zip(names, *pieces, strict=True)}

    @property
    def has_channels_first(self) -> bool:
        return len(self._shape) == 3 and not has_channels_last(self._shape)

    def traced(self, pictures: Tensor) -> Tensor:
        """As `_typed` and `_laid_out`, in operations that can be exported."""
        if not self.has_channels_first:
            pictures = pictures.permute(0, 2, 3, 1) if len(self._shape) == 3 else pictures[:, 0]
        pictures = (255 * pictures).round() if self.takes_bytes else pictures
        return pictures.to(getattr(torch, np.dtype(self._type).name))

    def _typed(self, values: np.ndarray) -> np.ndarray:
        if self.takes_bytes and values.dtype.kind == "f":
            if values.max() > _BRIGHTEST:
                raise UserError("the ONNX model takes bytes: give those, and no `mean` or `deviation`")
            values = np.rint(255 * values.clip(0, 1))
        elif not self.takes_bytes and values.dtype.kind != "f" and self.takes_pictures:
            raise UserError(
                "the ONNX model takes floats: give those, or say with `preprocessing` how to make them"
            )
        return values.astype(self._type, copy=False)

    def _laid_out(self, values: np.ndarray) -> np.ndarray:
        if values.ndim != 4 or not self.takes_pictures:
            return values
        is_last = has_channels_last(values.shape[1:])
        if len(self._shape) == 2:
            return values.squeeze(3 if is_last else 1)
        if is_last == has_channels_last(self._shape) or not any(self._shape):
            return values
        return np.moveaxis(values, 3, 1) if is_last else np.moveaxis(values, 1, 3)


class OnnxFile(nn.Module):
    """Its content is its state, so a model file holds it."""

    def __init__(self, file: str | Path | None) -> None:
        super().__init__()
        self.content = b"" if file is None else _read(Path(file).expanduser())

    @cached_property
    def runner(self) -> Runner:
        _require("onnxruntime")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        try:
            return Runner(onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"]))
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"onnxruntime cannot run the ONNX model: {error!s:.400}") from error

    def forward(self, batch: Any) -> dict[str, np.ndarray]:
        return self.runner(batch)

    def get_extra_state(self) -> Tensor:
        return torch.frombuffer(bytearray(self.content), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.content = state.numpy().tobytes()
        vars(self).pop("runner", None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in super().__getstate__().items() if name != "runner"}


def _read(file: Path) -> bytes:
    """With the weights that exporters put into files beside it."""
    _require("onnx", "onnxruntime")
    import onnx

    try:
        model = onnx.load(file)
        if not model.graph.node:
            raise ValueError("it holds no network")
        return model.SerializeToString()
    except Exception as error:
        raise UserError(f"{file} cannot be read as an ONNX model of up to 2 GB: {error!s:.300}") from error
