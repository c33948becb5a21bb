"""Samples, in any form that users hand over, become the network's input."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from ouda_core.inputs.arrays import settle
from ouda_core.inputs.frames import is_frame, is_sparse, numbers_in, with_columns
from ouda_core.inputs.images import picture_of, read_image
from ouda_core.inputs.table import Inputs
from ouda_core.interfaces.backbone import Network, OwnNetwork, Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.support.errors import UserError
from ouda_core.support.own.fields import by_name

Numbers = np.ndarray | Tensor
_PICTURE = (str, Path, Image.Image)
NO_PREPROCESSING = (
    "the model was wrapped without `preprocessing`, so it takes only the float tensors that "
    "its module takes: to read raw pictures, wrap it with `preprocessing`"
)
_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Prepared:
    """A data set whose samples are prepared when they are taken."""

    inputs: np.ndarray | Sequence[Path]
    preprocessing: Preprocessing | None

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: np.ndarray) -> Tensor:
        if isinstance(self.inputs, np.ndarray):
            return _prepare_array(self.inputs[rows], self.preprocessing)
        return _prepare_pictures([self.inputs[row] for row in rows], self.preprocessing)


def prepare_batch(batch: Any, spec: InputSpec, network: Network) -> Inputs:
    """Check and prepare a tensor, an array, a frame, a dict, or a list of vectors, pictures or paths."""
    if network.prepare:
        return network.prepare(batch)
    if isinstance(network, OwnNetwork):
        batch = _argument_in(batch, network)
    if is_frame(batch):
        batch = numbers_in(with_columns(batch, spec.columns, "the batch"), "the batch")
    elif is_sparse(batch):
        batch = batch.toarray()
    if isinstance(batch, _PICTURE):
        batch = [batch]
    if not isinstance(batch, Tensor | np.ndarray | Sequence) or getattr(batch, "ndim", 1) == 0:
        raise UserError(f"a batch is a tensor, an array or a list of samples, not {batch!r:.60}")
    if len(batch) == 0:
        return torch.empty(0)
    if isinstance(batch[0], _PICTURE):
        if spec.kind != "images":
            raise UserError(f"the model takes vectors of {spec.shape[0]} numbers, but the batch holds images")
        if not all(isinstance(each, _PICTURE) for each in batch):
            raise UserError("the batch mixes pictures with something else, such as their labels")
        require_preprocessing(spec, network)
        return _prepare_pictures(list(batch), network.preprocessing)
    if isinstance(batch, Sequence):
        return _prepare_list([_as_numbers(each) for each in batch], spec, network)
    array = _as_numbers(batch)
    if spec.kind == "images" and array.ndim == 3 and not _goes_in_as_it_is(array, network):
        _refuse_lone_picture(array, spec)
    return _prepare_numbers(array, spec, network)


def _argument_in(batch: Any, network: OwnNetwork) -> Any:
    """Of a dict, or of a list of them, the entry that the module's `forward` names first."""
    if not isinstance(batch := by_name(batch), Mapping):
        return batch
    name, *others = inspect.signature(network.body.module.forward).parameters
    if name not in batch:
        raise UserError(f"the batch is a dict without `{name}`, which the module takes: give that tensor")
    if refused := sorted(set(others).intersection(batch) - {"labels", "label"}):
        raise UserError(f"the batch has `{refused[0]}`, but the module was wrapped to take only `{name}`")
    return batch[name]


def require_preprocessing(spec: InputSpec, network: Network) -> None:
    """Raw pictures would reach a user's own network in another form than it was trained on."""
    if isinstance(network, OwnNetwork) and spec.kind == "images" and network.preprocessing is None:
        raise UserError(NO_PREPROCESSING)


def _as_numbers(values: Any) -> Numbers:
    if isinstance(values, Tensor):
        return values.detach().float() if values.is_floating_point() else values
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise UserError(f"the batch's samples must be numbers of one shape: {error}") from error


def _prepare_list(samples: list[Numbers], spec: InputSpec, network: Network) -> Tensor:
    if len({(each.shape, each.dtype) for each in samples}) == 1:
        stack: Any = torch.stack if isinstance(samples[0], Tensor) else np.stack
        return _prepare_numbers(stack(samples), spec, network)
    prepared = [_prepare_numbers(each[None], spec, network) for each in samples]
    if len({each.shape for each in prepared}) > 1:
        raise UserError("the batch's samples must be numbers of one shape")
    return torch.cat(prepared)


def _refuse_lone_picture(array: Numbers, spec: InputSpec) -> None:
    """One colour picture would pass for several grey ones."""
    if array.shape[2] in (1, 3, 4) or array.shape[0] == spec.shape[0] == 3:
        raise UserError(
            f"the batch has the shape {tuple(array.shape)}, like a single picture: "
            "give [picture] for a batch of one, or N × 1 × H × W for grey pictures"
        )


def _goes_in_as_it_is(array: Numbers, network: Network) -> bool:
    floats = array.is_floating_point() if isinstance(array, Tensor) else array.dtype.kind == "f"
    if not isinstance(network, OwnNetwork):
        return False
    # Sensors often count in whole numbers. Only bytes leave the scale in doubt.
    return floats or (len(network.inputs.shape) != 3 and not _are_bytes(array))


def _are_bytes(array: Numbers) -> bool:
    return array.dtype == (torch.uint8 if isinstance(array, Tensor) else np.uint8)


def _settled(array: Numbers) -> Numbers:
    """A tensor that is sound and in its layout stays where it is. NumPy mends or refuses any other."""
    if isinstance(array, Tensor):
        laid_out = array.ndim == 2 or (array.ndim == 4 and array.shape[1] in (1, 3))
        if (
            laid_out
            and array.numel()
            and array.dtype in (torch.float32, torch.uint8)
            and array.isfinite().all()
        ):
            return array
        array = array.cpu().numpy()
    return settle(array, "the batch")


def _prepare_numbers(array: Numbers, spec: InputSpec, network: Network) -> Tensor:
    if spec.kind == "vectors":
        if array.shape[1:] != spec.shape:
            raise UserError(
                f"the model takes a batch of shape N × {spec.shape[0]}, but got {tuple(array.shape)}"
            )
        return _prepare_array(_settled(array), None)
    if isinstance(network, OwnNetwork) and _goes_in_as_it_is(array, network):
        shape = network.inputs.shape
        # A signal's first axis may be time, whose length may vary.
        if array.ndim != 1 + len(shape) or (len(shape) != 2 and array.shape[1] != shape[0]):
            wanted = " × ".join(map(str, shape))
            raise UserError(
                f"the module takes floats in a shape like N × {wanted}, but got {tuple(array.shape)}"
            )
        _settled(array.reshape(len(array), -1))
        return _prepare_array(array, None)
    require_preprocessing(spec, network)
    if array.ndim < 3:
        raise UserError(f"the model takes a batch of images, N × H × W (× C), but got {tuple(array.shape)}")
    array = _settled(array)
    if network.preprocessing and not _are_bytes(array) and not 0 <= array.min() <= array.max() <= 1:
        found = f"{str(array.dtype).removeprefix('torch.')} from {array.min():.3g} to {array.max():.3g}"
        raise UserError(f"images must be raw, as uint8 or as floats from 0 to 1, but the batch is {found}")
    return _prepare_array(array, network.preprocessing)


def _prepare_array(array: Numbers, preprocessing: Preprocessing | None) -> Tensor:
    is_bytes = array.ndim == 4 and _are_bytes(array)
    # A copy, as the caller may fill its buffer again. Pictures are resized on the CPU, like those of files.
    if isinstance(array, Tensor):
        batch = array.to(
            "cpu" if preprocessing else array.device, None if is_bytes else torch.float32, copy=True
        )
    else:
        batch = torch.from_numpy(np.array(array, dtype=np.uint8 if is_bytes else np.float32))
    return _normalise(_frame(batch, preprocessing), preprocessing)


def _prepare_pictures(pictures: Sequence[Any], preprocessing: Preprocessing | None) -> Tensor:
    prepared = []
    for picture in pictures:
        pixels = picture_of(picture) if isinstance(picture, Image.Image) else read_image(picture)
        batch = torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)
        prepared.append(_normalise(_frame(batch, preprocessing), preprocessing))
    if len({each.shape for each in prepared}) > 1:
        raise UserError("the images differ in size or colour, and the model has no preprocessing to fit them")
    return torch.cat(prepared)


def _frame(images: Tensor, preprocessing: Preprocessing | None) -> Tensor:
    if preprocessing is None:
        return images
    height, width = images.shape[2:]
    size = preprocessing.size
    if preprocessing.resize:
        # Crop a very long picture first, so that resizing its short side cannot blow it up.
        longest = 8 * min(height, width)
        images = _centre(images, min(height, longest), min(width, longest))
        height, width = images.shape[2:]
        short = min(height, width)
        size = (
            max(size[0], height * preprocessing.resize // short),
            max(size[1], width * preprocessing.resize // short),
        )
    if (height, width) != size:
        images = functional.interpolate(images, size, mode=preprocessing.interpolation, antialias=True)
    return _centre(images, *preprocessing.size)


def _centre(images: Tensor, height: int, width: int) -> Tensor:
    top, left = round((images.shape[2] - height) / 2), round((images.shape[3] - width) / 2)
    return images[:, :, top : top + height, left : left + width]


def _normalise(batch: Tensor, preprocessing: Preprocessing | None) -> Tensor:
    if batch.dtype == torch.uint8:
        batch = batch.float().div_(255)
    if preprocessing is None:
        return batch
    if batch.shape[1] > preprocessing.channels:
        batch = (batch * torch.tensor(_LUMA).view(-1, 1, 1)).sum(1, keepdim=True)
    batch = batch.expand(-1, preprocessing.channels, -1, -1)
    mean, deviation = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.deviation)
    return (batch - mean.view(-1, 1, 1)).div_(deviation.view(-1, 1, 1))
