"""Pictures in a caller's own form, as the floats that memories correct, and back."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from ouda_core.inputs.images import picture_of
from ouda_core.support.errors import UserError

_WHITES = (1, 255, 65535)
_NO_PICTURES = "a batch is an array or a tensor of pictures, or a list of those, of PIL images or of paths"


class Pictures(Tensor):
    """N × C × H × W floats of one size and scale. Rows keep their originals; all else is a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    given: Any
    """As the caller handed them over. None in a trial pass, which the function never sees."""

    @classmethod
    def of(cls, values: Tensor, given: Any) -> "Pictures":
        pictures = values.as_subclass(cls)
        pictures.given = given
        return pictures

    def __getitem__(self, key: Any) -> Tensor:
        values = super().__getitem__(key)
        if not (isinstance(key, slice | list) or getattr(key, "ndim", 0) == 1):
            return values
        rows, given = torch.arange(len(self), device=self.device)[key].tolist(), self.given
        if given is not None:
            given = given[rows] if _is_stacked(given) else [given[row] for row in rows]
        return Pictures.of(values, given)


def _is_stacked(batch: Any) -> bool:
    return isinstance(batch, Tensor) or (isinstance(batch, np.ndarray) and batch.dtype.kind not in "OU")


def are_pictures(batch: Any) -> bool:
    """As opposed to a table's rows, or texts."""
    if _is_stacked(batch):
        return batch.ndim > 2
    first = batch[0] if isinstance(batch, Sequence | np.ndarray) and len(batch) else None
    if isinstance(first, str):
        return Path(first).suffix.lower() in Image.registered_extensions()
    return isinstance(first, Path | Image.Image) or getattr(first, "ndim", 0) > 1


def blocks_of(batch: Any) -> list[np.ndarray]:
    """Arrays of pictures of one size each, with their own values and axes."""
    if not isinstance(batch, Tensor | np.ndarray | Sequence) or isinstance(batch, str | bytes):
        raise UserError(f"{_NO_PICTURES}, not {batch!r:.60}")
    blocks = [_array(batch)] if _is_stacked(batch) else [_array(each)[None] for each in batch]
    for block in blocks:
        # One colour picture would pass for several grey ones.
        if (
            block.ndim not in (3, 4)
            or 0 in block.shape[1:]
            or (block.ndim == 3 and (block.shape[2] in (1, 3, 4) or len(block) == 3 == block.shape[1]))
        ):
            raise UserError(f"{_NO_PICTURES}, but got the shape {block.shape}. A batch of one is [picture]")
        if block.dtype.kind not in "iuf" or (block.dtype.kind == "f" and not np.isfinite(block).all()):
            raise UserError("the batch's pictures must hold finite numbers")
    return blocks


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    if isinstance(values, str | Path):
        pixels = picture_of(values)
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels
    if isinstance(values, Image.Image):
        is_plain = values.mode in ("L", "RGB", "RGBA") or values.mode.startswith(("I", "F"))
        return np.asarray(values if is_plain else values.convert("RGB"))
    if not isinstance(values, np.ndarray):
        raise UserError(f"{_NO_PICTURES}, but it holds {values!r:.60}")
    return values


def has_channels_last(shape: Sequence[Any]) -> bool:
    """Of one picture, whose sides may be unknown."""
    first, last = (each if isinstance(each, int) else np.inf for each in (shape[0], shape[-1]))
    return len(shape) == 3 and first not in (1, 3) and last < first


def colours_of(block: np.ndarray) -> np.ndarray:
    """A view as N × C × H × W, without transparency."""
    if block.ndim == 3:
        return block[:, None]
    if not has_channels_last(block.shape[1:]):
        return block
    return np.moveaxis(block[..., :3] if block.shape[3] == 4 else block, 3, 1)


def white_of(blocks: Sequence[np.ndarray]) -> float | None:
    """Of pictures that are not bytes, and that start at 0."""
    if blocks[0].dtype == np.uint8 or min(each.min() for each in blocks) < 0:
        return None
    return next((white for white in _WHITES if max(each.max() for each in blocks) <= white), None)


def _fitted(values: Tensor, shape: Sequence[int]) -> Tensor:
    if values.shape[1] != shape[0]:
        values = values.mean(1, keepdim=True).expand(-1, shape[0], -1, -1)
    if values.shape[2:] == tuple(shape[1:]):
        return values
    return interpolate(values, tuple(shape[1:]), mode="bicubic", antialias=True)


@dataclass(frozen=True)
class Form:
    """How pictures were handed over. It holds none of them."""

    kind: type
    """Of one picture."""
    is_stacked: bool
    blank: np.ndarray
    """A block without pictures, for its type and axes."""
    placement: tuple[Any, ...]
    """A tensor's device and type."""
    white: float | None
    """Of what is not bytes. None leaves their values as they are, and unbounded."""

    @classmethod
    def of(cls, batch: Any, block: np.ndarray, white: float | None) -> "Form":
        first = batch[0]
        placement = (first.device, first.dtype) if isinstance(first, Tensor) else ()
        return cls(type(first), _is_stacked(batch), np.empty_like(block[:0]), placement, white)

    def _white(self, block: np.ndarray) -> float | None:
        return 255 if block.dtype == np.uint8 else self.white

    def floats(self, blocks: Sequence[np.ndarray], shape: Sequence[int]) -> Tensor:
        scaled = (colours_of(each).astype(np.float32) / (self._white(each) or 1) for each in blocks)
        return torch.cat([_fitted(torch.from_numpy(each), shape) for each in scaled]).contiguous()

    def _changed(self, block: np.ndarray, change: Tensor) -> np.ndarray:
        """The change is added to the original, which so keeps its size and its finest detail."""
        colours, white = colours_of(changed := np.copy(block)), self._white(block)
        values = colours + _fitted(change, colours.shape[1:]).numpy() * (white or 1)
        if white:
            values = values.clip(min(0, colours.min()), max(white, colours.max()))
        if block.dtype.kind != "f":
            values = np.rint(values).clip(np.iinfo(block.dtype).min, np.iinfo(block.dtype).max)
        colours[...] = values
        return changed

    @contextmanager
    def handed(self, values: Tensor, original: Pictures | None) -> Iterator[Any]:
        """The batch for the function: `values` are the `original`, a correction of it, or made by ouda."""
        if original is not None and (values is original or torch.equal(values, original)):
            given = original.given
            yield _copy(given) if _is_stacked(given) else list(map(_copy, given))
            return
        if original is None:
            blocks = [np.zeros_like(self.blank, shape=(1, *self._shape_for(values)))] * len(values)
        else:
            blocks, values = blocks_of(original.given), values - original
        changes = values.cpu().split([len(each) for each in blocks])
        blocks = [self._changed(*each) for each in zip(blocks, changes, strict=True)]
        if self.is_stacked:
            yield self._numbers(np.concatenate(blocks))
        elif issubclass(self.kind, Tensor | np.ndarray):
            yield [self._numbers(each[0]) for each in blocks]
        else:
            with ExitStack() as files:
                images = [Image.fromarray(each[0]) for each in blocks]
                if not issubclass(self.kind, Image.Image):
                    yield self._written(images, Path(files.enter_context(TemporaryDirectory())))
                    return
                for image, source in zip(images, () if original is None else original.given, strict=False):
                    image.info = {key: source.info[key] for key in source.info.keys() & {"exif"}}
                yield images

    def _shape_for(self, values: Tensor) -> tuple[int, ...]:
        shape, sides = self.blank.shape[1:], values.shape[2:]
        if len(shape) == 2:
            return tuple(sides)
        return (*sides, shape[2]) if has_channels_last(shape) else (shape[0], *sides)

    def _numbers(self, values: np.ndarray) -> np.ndarray | Tensor:
        return torch.from_numpy(values).to(*self.placement) if self.placement else values

    def _written(self, images: list[Image.Image], folder: Path) -> list[Any]:
        files = [folder / f"{number}.png" for number in range(len(images))]
        for image, file in zip(images, files, strict=True):
            image.save(file, compress_level=1)
        return files if issubclass(self.kind, Path) else list(map(str, files))


def _copy(pictures: Any) -> Any:
    """A function may write into its input, and may be asked about these pictures again."""
    if isinstance(pictures, Tensor):
        return pictures.detach().clone()
    return np.copy(pictures) if isinstance(pictures, np.ndarray) else pictures
