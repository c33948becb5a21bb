"""Bring arrays of images to the two scales that the core takes: uint8 0–255 and float 0–1."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from ouda_core import UserError

_CHUNK_VALUES = 1 << 22


def _rising(values: tuple[float, float]) -> tuple[float, float]:
    if not values[0] < values[1]:
        raise ValueError("black must be less than white")
    return values


PixelRange = Annotated[tuple[float, float], AfterValidator(_rising)]


def rescaled(
    images: np.ndarray, given: PixelRange | None, of_source: PixelRange | None, path: Path
) -> tuple[np.ndarray, PixelRange | None, list[str]]:
    """The images, their black and white unless they were plain bytes, and a note if they had to change."""
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        return images, None, []  # The core's check names the row.
    inherited = of_source if of_source and _suits(of_source, images.dtype, low, high) else None
    black, white = given or inherited or _guess(images.dtype, low, high, path)
    if images.dtype == np.uint8 and (black, white) == (0, 255):
        return images, None, []
    if images.dtype.kind == "f" and (black, white) == (0, 1) and low >= 0 and high <= 1:
        return images, (black, white), []

    as_bytes = (black, white) == (0, 255)
    result = np.empty(images.shape, np.uint8 if as_bytes else np.float32)
    step = max(1, _CHUNK_VALUES // images[0].size)
    for start in range(0, len(images), step):
        chunk = images[start : start + step].astype(np.float32).clip(black, white)
        result[start : start + step] = np.rint(chunk) if as_bytes else (chunk - black) / (white - black)
    note = f"The pixels run from {low:g} to {high:g}: read {black:g} as black and {white:g} as white"
    reason = "." if given else f"{', as in the source' * bool(inherited)} (`pixel_range` changes that)."
    return result, (black, white), [note + reason]


def _suits(of_source: PixelRange, dtype: np.dtype, low: float, high: float) -> bool:
    """Whether these may be the source's kind of pictures, darker or brighter, and not on another scale."""
    black, white = of_source
    width = white - black
    if dtype == np.uint8:
        return black >= 0 and white <= 255 and high <= white + width
    if dtype.kind == "f" and white >= 64 and high <= 1.25:
        return False
    return black - width / 2 <= low < white and black < high <= white + width


def _guess(dtype: np.dtype, low: float, high: float, path: Path) -> tuple[float, float]:
    # The margins allow for the overshoot of resizing and noise.
    if dtype == np.uint8:
        return (0, 1) if high == 1 else (0, 255)
    if low >= -0.25 and high <= 1.25:
        return 0, 1
    if -1.25 <= low <= -0.75 and high <= 1.25:
        return -1, 1
    if low >= -32 and 64 <= high <= 287:
        return 0, 255
    # A narrow band, as of a thermal camera, would be flat on the whole scale.
    if dtype == np.uint16 and high >= 1 << 14 and high - low >= 1 << 11:
        return 0, 65535
    raise UserError(
        f"{path}: the pixels run from {low:g} to {high:g}, which fills none of 0–1, −1–1, 0–255 and 0–65535. "
        f"Say which values are black and white, as in `{{name: arrays, path: …, pixel_range: [{low:g}, "
        f"{high:g}]}}`. If these are not pictures but signals, `flatten: true` reads each as one vector, "
        "and the `module` backbone with a `shape` takes them as they are."
    )
