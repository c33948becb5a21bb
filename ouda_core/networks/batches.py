"""A batch, in any form that users hand over, becomes one tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ouda_core.inputs.arrays import settle
from ouda_core.inputs.frames import is_frame, is_sparse, numbers_in, of_records, with_columns
from ouda_core.inputs.levels import is_narrow, raw_batch
from ouda_core.inputs.prepare import Numbers, are_bytes, prepare_array, prepare_pictures
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.support.errors import UserError

_PICTURE = (str, Path, Image.Image)


@dataclass(frozen=True)
class Intake:
    """For a network that takes vectors, or raw pictures."""

    spec: InputSpec
    preprocessing: Preprocessing | None

    def __call__(self, batch: Any) -> Tensor:
        """From a tensor, an array, a frame, or a list of vectors, pictures or paths."""
        if is_frame(batch := of_records(batch, self.spec.columns)):
            batch = numbers_in(with_columns(batch, self.spec.columns, "the batch"), "the batch")
        elif is_sparse(batch):
            batch = batch.toarray()
        if isinstance(batch, _PICTURE):
            batch = [batch]
        if not isinstance(batch, Tensor | np.ndarray | Sequence) or getattr(batch, "ndim", 1) == 0:
            raise UserError(f"a batch is a tensor, an array or a list of samples, not {batch!r:.60}")
        if len(batch) == 0:
            return torch.empty(0)
        if isinstance(batch[0], _PICTURE):
            return self._from_pictures(list(batch))
        if isinstance(batch, Sequence):
            return self._from_list([_as_numbers(each) for each in batch])
        return self._from_numbers(_as_numbers(batch), whole=True)

    def framing(self) -> Preprocessing | None:
        """What is done to a raw picture."""
        return self.preprocessing

    def from_images(self, array: Numbers, *, whole: bool) -> Tensor:
        """`whole` says that the caller gave one array, and no list of samples."""
        # One colour picture would pass for several grey ones.
        if (
            whole
            and array.ndim == 3
            and (array.shape[2] in (1, 3, 4) or len(array) == self.spec.shape[0] == 3)
        ):
            raise UserError(
                f"the batch has the shape {tuple(array.shape)}, like a single picture: "
                "give [picture] for a batch of one, or N × 1 × H × W for grey pictures"
            )
        preprocessing = self.framing()
        if array.ndim < 3:
            raise UserError(
                f"the model takes a batch of images, N × H × W (× C), but got {tuple(array.shape)}"
            )
        array = settled(array)
        if preprocessing and not are_bytes(array) and not _is_scaled(array, preprocessing):
            values = array.cpu().numpy() if isinstance(array, Tensor) else array
            array = raw_batch(values, preprocessing.pixel_range)
        return prepare_array(array, preprocessing)

    def _from_pictures(self, pictures: list[Any]) -> Tensor:
        if self.spec.kind != "images":
            width = self.spec.shape[0]
            raise UserError(f"the model takes vectors of {width} numbers, but the batch holds images")
        if not all(isinstance(each, _PICTURE) for each in pictures):
            raise UserError("the batch mixes pictures with something else, such as their labels")
        return prepare_pictures(pictures, self.framing())

    def _from_list(self, samples: list[Numbers]) -> Tensor:
        if len({(each.shape, each.dtype) for each in samples}) == 1:
            stack: Any = torch.stack if isinstance(samples[0], Tensor) else np.stack
            return self._from_numbers(stack(samples))
        prepared = [self._from_numbers(each[None]) for each in samples]
        if len({each.shape for each in prepared}) > 1:
            raise UserError("the batch's samples must be numbers of one shape")
        return torch.cat(prepared)

    def _from_numbers(self, array: Numbers, *, whole: bool = False) -> Tensor:
        if self.spec.kind != "vectors":
            return self.from_images(array, whole=whole)
        if array.shape[1:] != (shape := self.spec.shape):
            raise UserError(f"the model takes a batch of shape N × {shape[0]}, but got {tuple(array.shape)}")
        return prepare_array(settled(array), None)


def _is_scaled(array: Numbers, preprocessing: Preprocessing) -> bool:
    """Then a tensor can stay on its device."""
    floats = isinstance(array, Tensor) and array.is_floating_point()
    return floats and not is_narrow(preprocessing.pixel_range) and bool(0 <= array.min() <= array.max() <= 1)


def _as_numbers(values: Any) -> Numbers:
    if isinstance(values, Tensor):
        return values.detach().float() if values.is_floating_point() else values
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise UserError(f"the batch's samples must be numbers of one shape: {error}") from error


def settled(array: Numbers) -> Numbers:
    """A tensor that is sound and in its layout stays where it is. NumPy mends or refuses any other."""
    if isinstance(array, Tensor):
        laid_out = array.ndim == 2 or (array.ndim == 4 and array.shape[1] in (1, 3))
        usual = array.numel() and array.dtype in (torch.float32, torch.uint8)
        if laid_out and usual and (array.sum().isfinite() or array.isfinite().all()):
            return array
        array = array.cpu().numpy()
    return settle(array, "the batch")
