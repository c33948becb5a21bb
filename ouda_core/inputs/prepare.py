"""Checked arrays and pictures become tensors: resized, cropped and normalised."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ouda_core.inputs.images import pixels_of
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.support.errors import UserError

Numbers = np.ndarray | Tensor
ReadSamples = np.ndarray | Sequence[Path]
_LUMA = (0.299, 0.587, 0.114)


def prepare_read(samples: ReadSamples, preprocessing: Preprocessing | None) -> Tensor:
    if isinstance(samples, np.ndarray):
        return prepare_array(samples, preprocessing)
    return prepare_pictures(samples, preprocessing)


def are_bytes(array: Numbers) -> bool:
    return array.dtype == (torch.uint8 if isinstance(array, Tensor) else np.uint8)


def prepare_array(array: Numbers, preprocessing: Preprocessing | None) -> Tensor:
    is_bytes = array.ndim == 4 and are_bytes(array)
    # A copy, as the caller may fill its buffer again. Pictures are resized on the CPU, like those of files.
    if isinstance(array, Tensor):
        batch = array.to(
            "cpu" if preprocessing else array.device, None if is_bytes else torch.float32, copy=True
        )
    else:
        batch = torch.from_numpy(np.array(array, dtype=np.uint8 if is_bytes else np.float32))
    return _normalise(_frame(batch, preprocessing), preprocessing)


def prepare_pictures(pictures: Sequence[Any], preprocessing: Preprocessing | None) -> Tensor:
    prepared = []
    for picture in pictures:
        pixels = pixels_of(picture, preprocessing.pixel_range if preprocessing else None)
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
