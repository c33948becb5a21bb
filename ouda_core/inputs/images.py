"""Image files, read as the picture that a person sees."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ouda_core.support.errors import UserError

MAX_PIXELS = 150_000_000
# Pillow goes by content, not by suffix, and hands some of its other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels"


def read_image(path: str | Path) -> np.ndarray:
    """Read an image file as ouda does. EXIF rotation is applied, and transparency lies over white.

    Args:
        path: The file.

    Returns:
        Height × width × channels as uint8, with one channel (grey) or three (RGB).

    Raises:
        UserError: If the file is missing, damaged or too large.

    Examples:
        >>> from PIL import Image
        >>> from ouda_core import read_image
        >>> Image.new("RGB", (4, 2), "red").save("red.png")
        >>> read_image("red.png").shape
        (2, 4, 3)
    """
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return picture_of(image)
    except FileNotFoundError:
        cause = "there is no such file"
    except UnidentifiedImageError:
        empty = Path(path).stat().st_size == 0
        cause = "the file is empty" if empty else f"it is damaged, or none of {', '.join(_FORMATS)}"
    except Image.DecompressionBombError:
        cause = _TOO_LARGE
    except (OSError, ValueError, SyntaxError, EOFError) as error:  # What Pillow's decoders raise.
        cause = str(error).rstrip(".")
    raise UserError(
        f"Cannot read the image {path}: {cause}. Replace it, or give the dataset `skip_unreadable: true`."
    )


def picture_of(image: Image.Image) -> np.ndarray:
    """Like `read_image`, for an open image, which is left as it is."""
    if image.width * image.height > MAX_PIXELS:
        raise UserError(f"The image is {image.width:,} × {image.height:,}; {_TOO_LARGE}.")
    image.load()  # TIFF applies its orientation while it loads, so ask afterwards.
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    pixels = _deep_grey(image) if image.mode.startswith(("I", "F")) else np.array(_grey_or_rgb(image))
    return pixels[:, :, None] if pixels.ndim == 2 else pixels


def _grey_or_rgb(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _deep_grey(image: Image.Image) -> np.ndarray:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.asarray(image, dtype=np.float32)
    if image.mode.startswith("I;16"):
        whites = [65535]
    else:  # 32 bits do not say which value is white.
        whites = [1, 255, 65535] if image.mode == "F" else [255, 65535]
    for white in whites:
        if values.min() >= 0 and values.max() <= white:
            return np.rint(values * (255 / white)).astype(np.uint8)
    raise UserError(f"The image's values run from {values.min():g} to {values.max():g}, beyond 0–65535.")
