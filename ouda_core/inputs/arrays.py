"""Arrays of samples: checked, and brought into one layout."""

import math
import mmap
from collections.abc import Iterator

import numpy as np

from ouda_core.support.errors import UserError

_CHUNK_VALUES = 1 << 20
_AS_FLOATS = "give floats, on the scale that it was trained on"
_LAYOUTS = "vectors as N×D, or images as N×H×W, N×H×W×C or N×C×H×W with 1, 3 or 4 channels"


def settle(array: np.ndarray, what: str, *, as_is: bool = False) -> np.ndarray:
    """Check an array and return vectors as N×D, or images as N×C×H×W with one or three channels.

    Values keep their scale, and the result is a view where it can be. `what` names the array in messages.
    With `as_is`, it keeps its layout too.
    """
    if as_is and array.dtype == object and array.ndim == 2:
        return array
    if array.dtype.kind not in "biuf":
        raise UserError(f"{what}: the values are of type {array.dtype}, but they must be real numbers.")
    if array.ndim < 2 or (array.ndim > 4 and not as_is) or 0 in array.shape[1:]:
        raise _wrong_shape(array, what)
    like_pictures = array.dtype == np.uint8 or (array.ndim == 4 and array.dtype.kind != "f")
    if as_is and array.ndim > 2 and like_pictures:
        raise UserError(
            f"{what} holds {array.dtype}, and the model has no `preprocessing` to scale them: {_AS_FLOATS}."
        )
    if array.dtype.kind == "f":
        _check_finite(array, what)
    if array.dtype.kind == "b" or array.dtype.itemsize > 8:
        array = array.astype(np.float32)
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.ndim == 2 or as_is:
        return array
    images = _channels_first(array, what)
    return _over_white(images) if images.shape[1] == 4 else images


def release_pages(array: np.ndarray) -> None:
    """What has been read of a memory map would stay resident."""
    if isinstance(array, np.memmap) and array.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        array._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]


def picture_notes(images: np.ndarray) -> list[str]:
    """A note if settled images might be signals. Squares of bytes and colour pictures are beyond doubt."""
    channels, height, width = images.shape[1:]
    if channels == 1:
        doubtful = height != width or images.dtype != np.uint8
    else:
        doubtful = max(height, width) > 4 * min(height, width)
    if not doubtful:
        return []
    return [
        f"Took the samples for pictures of {height} × {width} pixels, which a backbone may resize. "
        "If they are signals, the dataset's `flatten: true` reads each as one vector, and the `module` "
        "backbone with a `shape` takes them as they are."
    ]


def _wrong_shape(array: np.ndarray, what: str) -> UserError:
    volumes = " Volumes need the `module` backbone with a `shape`." * (array.ndim > 4)
    return UserError(f"{what}: the shape is {array.shape}. Give {_LAYOUTS}; N counts the samples.{volumes}")


def _chunks(array: np.ndarray) -> Iterator[slice]:
    rows = max(1, _CHUNK_VALUES // math.prod(array.shape[1:]))
    return (slice(start, start + rows) for start in range(0, len(array), rows))


def _check_finite(array: np.ndarray, what: str) -> None:
    for rows in _chunks(array):
        # The model computes in float32, so what overflows there is as bad as infinity.
        with np.errstate(over="ignore"):
            finite = np.isfinite(array[rows].astype(np.float32, copy=False))
        release_pages(array)
        if not finite.all():
            place = np.unravel_index(finite.argmin(), finite.shape)
            value = array[rows][place]
            raise UserError(
                f"{what}: row {rows.start + place[0]} (counting from 0) holds "
                f"{'NaN' if np.isnan(value) else value}. Every value must be finite as a float32: "
                "drop the row or fill the value in."
            )


def _channels_first(array: np.ndarray, what: str) -> np.ndarray:
    if array.ndim == 3:
        return array[:, None]
    if array.shape[1] in (1, 3):
        return array
    if array.shape[3] in (1, 3, 4):
        return array.transpose(0, 3, 1, 2)
    if array.shape[1] == 4:
        return array
    raise _wrong_shape(array, what)


def _over_white(images: np.ndarray) -> np.ndarray:
    floating = images.dtype.kind == "f"
    white = 1 if floating else 255
    result = np.empty_like(images[:, :3], subok=False)
    for rows in _chunks(images):
        alpha = images[rows, 3:].astype(np.float32) / white
        blend = images[rows, :3] * alpha + white * (1 - alpha)
        result[rows] = blend if floating else np.rint(blend)
    return result
