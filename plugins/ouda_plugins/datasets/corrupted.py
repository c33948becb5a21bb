"""Any set of images under one of the common corruptions of Hendrycks and Dietterich."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from ouda_core import Dataset, Samples, UserError, read_image
from ouda_plugins.datasets.arrays import Arrays
from ouda_plugins.datasets.folder import Folder
from ouda_plugins.datasets.image_list import ImageList

# The last four are the paper's own for tuning.
Corruption = Literal[
    "gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur",
    "snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression",
    "speckle_noise", "gaussian_blur", "spatter", "saturate",
]  # fmt: skip

MAX_BYTES = 16 << 30
# The library takes no smaller image, and its strengths were made for the larger.
_SMALLEST, _USUAL = 32, 224


class Corrupted(Dataset):
    """Reads a folder, a list or an array of images, and corrupts each with the library imagecorruptions."""

    class Options(Dataset.Options):
        path: Path
        """The clean images."""
        corruption: Corruption
        severity: int = Field(default=3, ge=1, le=5)
        size: int | None = Field(default=None, ge=_SMALLEST, le=2048)
        """The side of the square that is cut from each image first: by default 224 for files, and for an
        array its own size, but at least 32."""
        seed: int = Field(default=0, ge=0, lt=2**32)
        source_range: tuple[float, float] | None = None
        """The values of black and white in the model's source. Set for you."""

    options: Options

    def read(self) -> Samples:
        try:
            import imagecorruptions
        except ImportError as error:
            raise UserError(f"`corrupted` needs the library imagecorruptions-imaug: {error}") from error
        options, clean = self.options, self._clean()
        own = clean.inputs[0].shape[:2] if isinstance(clean.inputs, np.ndarray) else (_USUAL, _USUAL)
        height, width = (options.size or max(side, _SMALLEST) for side in own)
        if 3 * height * width * len(clean) > MAX_BYTES:
            raise UserError(
                f"{options.path}: corrupted, it is over {MAX_BYTES >> 30} GiB. Give a smaller `size`."
            )
        images = np.empty((len(clean), height, width, 3), np.uint8)
        takes_seed = (
            "seed" in inspect.signature(imagecorruptions.corruption_dict[options.corruption]).parameters
        )
        with _numpy_seeded(options.seed):
            for row, each in enumerate(clean.inputs):
                pixels = each if isinstance(each, np.ndarray) else read_image(each, options.source_range)
                picture = _picture(pixels)
                framed = np.array(ImageOps.fit(picture, (width, height), Image.Resampling.BILINEAR))
                seed = {"seed": np.random.randint(2**31)} if takes_seed else {}
                images[row] = imagecorruptions.corrupt(framed, options.severity, options.corruption, **seed)
        return replace(clean, inputs=images, pixel_range=None)

    def _clean(self) -> Samples:
        path = self.options.path
        for reader in (Folder, ImageList, Arrays):
            if reader.recognises(path):
                told = {"source_range": self.options.source_range} if reader is Arrays else {}
                samples = reader(path=path, **told).read()
                if not isinstance(samples.inputs, np.ndarray):
                    return samples
                return replace(samples, inputs=_channels_last(samples.inputs, path))
        raise UserError(f"{path} is no folder, list or array file of images.")


def _channels_last(images: np.ndarray, path: Path) -> np.ndarray:
    if images.ndim == 4 and images.shape[1] in (1, 3):
        images = images.transpose(0, 2, 3, 1)
    if not (images.ndim == 3 or (images.ndim == 4 and images.shape[3] in (1, 3))) or not images.size:
        raise UserError(f"{path} has the shape {images.shape}. Only grey and RGB images can be corrupted.")
    if images.dtype == np.uint8:
        return images
    if not np.isfinite(images).all():
        raise UserError(f"{path} holds NaN or infinity. Drop those images.")
    return np.rint(255 * images).astype(np.uint8)


def _picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels).convert("RGB")


@contextmanager
def _numpy_seeded(seed: int) -> Iterator[None]:
    """The library draws from NumPy's global generator, which is the caller's again afterwards."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)
