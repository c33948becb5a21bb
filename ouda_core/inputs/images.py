"""Image files, read as the picture that a person sees."""

import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from ouda_core.inputs.levels import BYTE, UNIT, WORD, Band, Deep, PixelRange, from_zero_to_one
from ouda_core.support.errors import UserError

MAX_PIXELS = 150_000_000
# Pillow goes by content, not by suffix, and hands some of its other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels"
_MEASURED_PICTURES = 64
# What Pillow's decoders raise.
_DECODING = (OSError, ValueError, SyntaxError, EOFError)

Picture = str | Path | Image.Image


def read_image(path: str | Path, pixel_range: PixelRange | None = None, *, scaled: bool = True) -> np.ndarray:
    """Read an image file as ouda does. EXIF rotation is applied, and transparency lies over white.

    Args:
        path: The file.
        pixel_range: The values of black and white, if the image has more than eight bits. By default
            0 and 65535 for 16 bits, and 0 and 1 for floats.
        scaled: False leaves the values of such an image as they are stored.

    Returns:
        Height × width × channels as uint8, with one channel (grey) or three (RGB).

    Raises:
        UserError: If the file is missing, damaged or too large, or its values do not fit the range.

    Examples:
        >>> from PIL import Image
        >>> from ouda_core import read_image
        >>> Image.new("RGB", (4, 2), "red").save("red.png")
        >>> read_image("red.png").shape
        (2, 4, 3)
    """
    return picture_of(path, pixel_range) if scaled else _stored(path).values


def picture_of(picture: Picture, pixel_range: PixelRange | None = None) -> np.ndarray:
    pixels = pixels_of(picture, pixel_range)
    return pixels if pixels.dtype == np.uint8 else np.rint(255 * pixels).astype(np.uint8)


def pixels_of(picture: Picture, pixel_range: PixelRange | None) -> np.ndarray:
    """As bytes or, with more than eight bits, as floats from 0 to 1. An open image is left as it is."""
    if (stored := _stored(picture)).usual == BYTE:
        return stored.values
    try:
        return from_zero_to_one(stored, pixel_range)
    except UserError as error:
        name = "" if isinstance(picture, Image.Image) else f" {picture}"
        raise UserError(f"Cannot read the image{name}: {error}.") from None


def band_of(pictures: Sequence[Picture], what: str) -> Band | None:
    """What those with more than eight bits use, judged by some that are spread over the set."""
    grey, colour = [], []
    for row in np.linspace(0, len(pictures) - 1, min(len(pictures), _MEASURED_PICTURES)).astype(int):
        picture = pictures[row]
        with suppress(*_DECODING, Image.DecompressionBombError):  # Its turn to be read brings the message.
            if isinstance(picture, Image.Image):
                grey += [Band.of(_decoded(picture))] if _is_deep(picture) else []
                continue
            with Image.open(picture, formats=_FORMATS) as image:
                if _is_deep(image):
                    grey.append(Band.of(_decoded(image)))
                elif any(";16" in str(tile[3]) and "BGR" not in str(tile[3]) for tile in image.tile):
                    colour.append(Band.of(_decoded(image)))
    if colour and not Band.around(colour).has_contrast:
        raise UserError(
            f"{what}: of 16-bit colour only the upper eight bits are read, and these hardly use them. "
            "Convert them to eight bits, all on one scale, or give an array with a `pixel_range`."
        )
    return Band.around(grey) if grey else None


def _stored(path: Picture) -> Deep:
    if isinstance(path, Image.Image):
        return _decoded(path)
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return _decoded(image)
    except FileNotFoundError:
        cause = "there is no such file"
    except UnidentifiedImageError:
        if layout := _tiff_layout(Path(path)):
            raise UserError(f"Cannot read the image {path}: {layout}") from None
        empty = Path(path).stat().st_size == 0
        cause = "the file is empty" if empty else f"it is damaged, or none of {', '.join(_FORMATS)}"
    except Image.DecompressionBombError:
        cause = _TOO_LARGE
    except _DECODING as error:
        cause = str(error).rstrip(".")
    raise UserError(
        f"Cannot read the image {path}: {cause}. Replace it, or give the dataset `skip_unreadable: true`."
    )


def _tiff_layout(path: Path) -> str | None:
    """Why Pillow does not open a sound TIFF."""
    with suppress(*_DECODING, struct.error), path.open("rb") as file, warnings.catch_warnings(action="error"):
        start = file.read(8)
        tags = TiffImagePlugin.ImageFileDirectory_v2(start + file.read(8) if start[2:3] == b"+" else start)
        file.seek(tags.next)
        with suppress(Warning):  # It is cut short.
            tags.load(file)
            return _bands(tags) if TiffImagePlugin.BITSPERSAMPLE in tags else None
    return None


def _bands(tags: TiffImagePlugin.ImageFileDirectory_v2) -> str:
    bands, bits = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1), tags[TiffImagePlugin.BITSPERSAMPLE][0]
    return (
        f"it is a TIFF with {bands} band{'s' * (bands > 1)} of {bits} bits, which is not read. "
        "Save grey or RGB pictures; or one array, which the `module` backbone with a `shape` takes."
    )


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _decoded(image: Image.Image) -> Deep:
    if image.width * image.height > MAX_PIXELS:
        raise UserError(f"The image is {image.width:,} × {image.height:,}; {_TOO_LARGE}.")
    if (tags := getattr(image, "tag_v2", None)) and tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) > 4:
        raise UserError(_bands(tags))
    usual = {"F": UNIT, "I": WORD if image.format in ("PNG", "PPM") else None}.get(image.mode, WORD)
    image.load()  # TIFF applies its orientation while it loads, so ask afterwards.
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if not _is_deep(image):
        return Deep(np.atleast_3d(np.array(_grey_or_rgb(image))), BYTE)
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    if not np.isfinite(values := np.array(image)).all():
        raise UserError("The image holds NaN or infinity.")
    return Deep(values[:, :, None], usual)


def _grey_or_rgb(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)
