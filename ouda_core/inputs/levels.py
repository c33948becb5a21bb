"""Which values of a picture with more than eight bits are black and white. That is never judged by one
picture or batch: a brighter one would be read on another scale than the rest."""

from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np

from ouda_core.support.errors import UserError

PixelRange = tuple[float, float]

UNIT, BYTE, WORD = (0.0, 1.0), (0.0, 255.0), (0.0, 65535.0)
# Resizing and noise overshoot a range by up to this share of it.
_OVERSHOOT = 0.25
# Dead and hot pixels, in percent at either end.
_STRAY = 0.1
# Eight of 256 grey levels.
_FLAT = 1 / 32
WAY_OUT = "Say which values are black and white: `pixel_range`, of the source or of your `preprocessing`"


class Deep(NamedTuple):
    """A picture's values as they are stored."""

    values: np.ndarray
    usual: PixelRange | None
    """The range of its type. Whole numbers of 32 bits have none."""


class Band(NamedTuple):
    """The values that some pictures use."""

    low: float
    high: float
    usual: PixelRange | None

    @classmethod
    def of(cls, picture: Deep) -> "Band":
        low, high = np.percentile(picture.values, [_STRAY, 100 - _STRAY]).tolist()
        return cls(low, high, picture.usual)

    @classmethod
    def around(cls, bands: Sequence["Band"]) -> "Band":
        """That of the commonest type. A blank frame counts only if all are blank."""
        usual = mode(band.usual for band in bands)
        bands = [band for band in bands if band.usual == usual]
        bands = [band for band in bands if band.high > band.low] or bands
        return cls(min(band.low for band in bands), max(band.high for band in bands), usual)

    @property
    def has_contrast(self) -> bool:
        """On the scale of its type."""
        return self.fills(self.usual, _FLAT)

    def fills(self, pixel_range: PixelRange | None, share: float) -> bool:
        if pixel_range is None:
            return False
        black, white = pixel_range
        margin = _OVERSHOOT * (white - black)
        inside = black - margin <= self.low and self.high <= white + margin
        return inside and (self.high - self.low >= share * (white - black))

    def pixel_range(self) -> PixelRange | None:
        """For a model that is yet to be trained. None if that of the pictures' type will do."""
        if self.fills(self.usual, 1 / 4):
            return None
        if self.usual != WORD and self.fills(BYTE, 1 / 4):
            return BYTE
        room = (self.high - self.low) / 2 or 1  # For later pictures that are darker or brighter.
        return (self.low - room if self.low < 0 else max(self.low - room, 0.0)), self.high + room

    def require_contrast(self, given: PixelRange | None, what: str) -> None:
        """Refuse pictures that would lose their content on the scale of their type."""
        if not _applies(given, self.usual) and not self.has_contrast and self.high > self.low:
            raise UserError(
                f"{what}: the pictures' values run from {self.low:g} to {self.high:g}, and the model has no "
                f"range for such pictures. {WAY_OUT}."
            )


def counts(pixel_range: PixelRange) -> bool:
    """Whether whole numbers can have this range, as against floats from 0 or −1 to 1."""
    return pixel_range[1] > 1 + _OVERSHOOT


def is_narrow(pixel_range: PixelRange | None) -> bool:
    """Whether floats from 0 to 1 may be in its units."""
    return pixel_range is not None and not counts(pixel_range) and pixel_range[1] - pixel_range[0] < 1


def _applies(given: PixelRange | None, usual: PixelRange | None) -> bool:
    return given is not None and (usual == UNIT or counts(given))


def from_zero_to_one(picture: Deep, given: PixelRange | None) -> np.ndarray:
    values, pixel_range = picture.values, given if _applies(given, picture.usual) else picture.usual
    found = f"its values run from {values.min():g} to {values.max():g}"
    if pixel_range is None:
        raise UserError(f"{found}, and 32 bits do not say which is white. {WAY_OUT}")
    black, white = pixel_range
    levels = (values.astype(np.float32) - black) / (white - black)
    is_lost = (levels.min() >= 1 or levels.max() <= 0) and np.ptp(levels) > 0
    # A hot object may be far beyond a camera's usual counts. Floats that are far beyond 1 have another scale.
    if is_lost or (not counts(pixel_range) and np.mean((levels < -2 * _OVERSHOOT) | (levels > 2)) > 0.01):
        raise UserError(f"{found}, but {black:g} is black and {white:g} is white. {WAY_OUT}")
    return levels.clip(0, 1)


def raw_batch(images: np.ndarray, given: PixelRange | None) -> np.ndarray:
    """Pictures in memory that are not bytes, as bytes or as floats from 0 to 1."""
    low, high, floats = images.min(), images.max(), images.dtype.kind == "f"
    is_unit = low >= 0 and high <= 1
    if given is not None:
        # Floats from 0 to 1 suit every model, and those below 0 may have been normalised.
        in_its_counts = counts(given) and not (floats and (is_unit or low < 0 <= given[0]))
        if in_its_counts or (floats and is_narrow(given)):
            try:
                return np.stack([from_zero_to_one(Deep(each, UNIT), given) for each in images])
            except UserError as error:
                raise UserError(f"the batch has a picture on another scale: {error}") from None
    if is_unit and (floats or given):  # JSON may write the floats 0 and 1 as whole numbers.
        return images
    if not floats and images.dtype != np.uint16 and low >= 0 and high <= 255:
        return images.astype(np.uint8)
    raise UserError(
        "images must be raw, as whole numbers from 0 to 255 or as floats from 0 to 1, but the batch is "
        f"{images.dtype} from {low:.3g} to {high:.3g}"
    )
