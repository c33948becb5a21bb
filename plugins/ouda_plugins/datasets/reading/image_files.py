"""What the datasets of image files share."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

from ouda_core import Dataset, Samples, UserError, read_image
from ouda_plugins.datasets.reading.labels import numbered
from ouda_plugins.datasets.reading.names import listing
from ouda_plugins.datasets.reading.pixel_range import PixelRange

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".pgm", ".ppm")
UNREAD_SUFFIXES = (
    ".heic", ".heif", ".avif", ".jxl", ".jp2", ".j2k", ".exr", ".tga", ".pcx", ".pbm", ".pnm", ".dcm",
    ".dicom", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2",
)  # fmt: skip


class ImageOptions(Dataset.Options):
    skip_unreadable: bool = False
    """Decode every image first, and skip and count those that are missing, damaged or too large."""


class OwnImageOptions(ImageOptions):
    pixel_range: PixelRange | None = None
    """The values of black and white in pictures of more than eight bits. By default they are measured."""


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def image_samples(
    files: Sequence[Path],
    names: Sequence[str],
    class_names: Sequence[str] | None,
    *,
    skip_unreadable: bool,
    notes: Sequence[str] = (),
    pixel_range: PixelRange | None = None,
) -> Samples:
    """Samples from each image's file, name and class."""
    # A file name need not be valid text, but result files must be.
    names = [os.fsencode(name).decode(errors="backslashreplace") for name in names]
    if skip_unreadable:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            readable = list(pool.map(_readable, files))
        if not any(readable):
            raise UserError(f"None of the {len(files)} images can be read; the first is {files[0]}.")
        if skipped := [name for name, fine in zip(names, readable, strict=True) if not fine]:
            notes = [
                *notes,
                f"Skipped {len(skipped)} of {len(files)} images as unreadable: {listing(skipped)}.",
            ]
        files, names = list(compress(files, readable)), list(compress(names, readable))
        class_names = None if class_names is None else list(compress(class_names, readable))
    else:
        # Missing and empty files cost little to find now, before any training.
        for file in files:
            if not file.is_file() or file.stat().st_size == 0:
                read_image(file)
    labels, classes = numbered(class_names) if class_names and any(class_names) else (None, [])
    return Samples(
        inputs=files, labels=labels, classes=classes, names=names, notes=notes, pixel_range=pixel_range
    )


def _readable(file: Path) -> bool:
    try:
        read_image(file, scaled=False)
    except UserError:
        return False
    return True
