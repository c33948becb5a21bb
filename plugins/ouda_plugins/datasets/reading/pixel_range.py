"""Bring arrays of images to the two scales that the core takes: uint8 0–255 and float 0–1."""

from pathlib import Path

import numpy as np

from ouda_core import UserError

_CHUNK_VALUES = 1 << 22


def rescaled(
    images: np.ndarray, given: tuple[float, float] | None, path: Path
) -> tuple[np.ndarray, list[str]]:
    """The images, and a note if their values had to change. `given` is black and white, if known."""
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        return images, []  # The core's check names the row.
    black, white = given or _guess(images.dtype, low, high, path)
    if images.dtype == np.uint8 and (black, white) == (0, 255):
        return images, []
    if images.dtype.kind == "f" and (black, white) == (0, 1) and low >= 0 and high <= 1:
        return images, []

    as_bytes = (black, white) == (0, 255)
    result = np.empty(images.shape, np.uint8 if as_bytes else np.float32)
    step = max(1, _CHUNK_VALUES // images[0].size)
    for start in range(0, len(images), step):
        chunk = images[start : start + step].astype(np.float32).clip(black, white)
        result[start : start + step] = np.rint(chunk) if as_bytes else (chunk - black) / (white - black)
    note = f"The pixels run from {low:g} to {high:g}: took {black:g} as black and {white:g} as white"
    return result, [note + ("." if given else " (`pixel_range` changes that).")]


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
    if dtype == np.uint16 and high >= 1 << 14:
        return 0, 65535
    raise UserError(
        f"{path}: the pixels run from {low:g} to {high:g}, which is none of 0–1, −1–1, 0–255 and 0–65535. "
        f"Say which values are black and white, as in `{{name: arrays, path: …, pixel_range: [{low:g}, "
        f"{high:g}]}}`. If these are not pictures but signals, `flatten: true` reads each as one vector, "
        "and the `module` backbone with a `shape` takes them as they are."
    )
