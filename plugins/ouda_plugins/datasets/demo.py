"""Digits that need no download: printed ones from matplotlib's fonts, handwritten ones from scikit-learn."""

from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ouda_core import Dataset, Samples

_DIGITS = tuple("0123456789")
# matplotlib's other fonts hold symbols, or nothing, in the digits' places.
_FONTS = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSansMono{style}" for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic", "-BoldItalic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
    *("cmb10", "cmr10", "cmss10", "cmti10", "cmtt10"),
)
_STROKES = (0, 1, 2, 3)
_FONT_SIZE = 64
_SIDE = 16
_GLYPH_WIDTH = 12  # The handwritten digits fill the frame's height and about three quarters of its width.


class Demo(Dataset):
    """Two domains of the ten digits, white on black."""

    class Options(Dataset.Options):
        part: Literal["fonts", "handwritten"]
        """`fonts`: 840 printed digits of 16 × 16 pixels. `handwritten`: 1,797 of 8 × 8."""

    options: Options

    def read(self) -> Samples:
        return _printed() if self.options.part == "fonts" else _handwritten()


def _printed() -> Samples:
    import matplotlib

    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    images, names = [], []
    for name in _FONTS:
        font = ImageFont.truetype(folder / f"{name}.ttf", _FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
        for stroke in _STROKES:
            images += [_draw(digit, font, stroke) for digit in _DIGITS]
            names += [f"{name}/stroke-{stroke}/{digit}" for digit in _DIGITS]
    labels = np.arange(len(images)) % len(_DIGITS)
    return Samples(inputs=np.stack(images), labels=labels, classes=_DIGITS, names=names)


def _draw(digit: str, font: ImageFont.FreeTypeFont, stroke: int) -> np.ndarray:
    canvas = Image.new("L", (2 * _FONT_SIZE, 2 * _FONT_SIZE))
    ImageDraw.Draw(canvas).text((_FONT_SIZE // 2, _FONT_SIZE // 4), digit, 255, font, stroke_width=stroke)
    glyph = canvas.crop(canvas.getbbox())
    width = min(_GLYPH_WIDTH, round(_SIDE * glyph.width / glyph.height))
    frame = Image.new("L", (_SIDE, _SIDE))
    frame.paste(glyph.resize((width, _SIDE), Image.Resampling.BOX), ((_SIDE - width) // 2, 0))
    return np.asarray(frame)


def _handwritten() -> Samples:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    return Samples(inputs=images, labels=digits.target, classes=_DIGITS)
