"""A picture, a signal or a volume as a few dozen numbers: its mean, and its energy in bands of frequency."""

from functools import lru_cache

import numpy as np
from scipy import fft

# A larger sample is cropped to about this many positions, as its centre shows its texture well enough.
_MOST_POSITIONS = 2**14
_OCTAVES = {1: 8, 2: 4}
"""Bands along each axis, by the number of axes. With more axes there are two."""
# Energies below this part of a sample's total are rounding, such as the colour of a grey picture.
_QUIET = 1e-7
# Brightness and two differences of colour, which vary on their own where red, green and blue do not.
_COLOURS = fft.dct(np.eye(3), axis=0, norm="ortho")


def spectrum(samples: np.ndarray) -> np.ndarray:
    """From samples × channels × positions, along any number of axes, to samples × numbers."""
    axes = tuple(range(2, samples.ndim))
    side = round(_MOST_POSITIONS ** (1 / len(axes)))
    centre = [slice(max(0, (size - side) // 2), (size + side) // 2) for size in samples.shape[2:]]
    cropped = samples[:, :, *centre].astype(np.float64, order="C")
    if samples.shape[1] == 3:
        cropped = (_COLOURS @ cropped.reshape(len(cropped), 3, -1)).reshape(cropped.shape)
    cosines = fft.dctn(cropped, axes=axes, norm="ortho", overwrite_x=True).reshape(*cropped.shape[:2], -1)
    means = cosines[..., 0] / cosines.shape[-1] ** 0.5
    energies = (np.square(cosines) @ _bands(cropped.shape[2:])).reshape(len(samples), -1)
    floor = _QUIET * energies.mean(1, keepdims=True) + np.finfo(np.float32).tiny
    return np.concatenate([means, np.log(energies + floor)], 1)


@lru_cache(maxsize=8)
def _bands(shape: tuple[int, ...]) -> np.ndarray:
    """Positions × bands: averages the cosines of each combination of octaves, the constant one aside."""
    octaves = _OCTAVES.get(len(shape), 2)
    edges = 0.5 ** np.arange(octaves - 1, 0, -1)
    members: np.ndarray = np.ones((1, 1))
    for size in shape:
        members = np.kron(members, np.eye(octaves)[np.digitize(np.arange(size) / size, edges)])
    members[0] = 0
    return members / np.maximum(members.sum(0), 1)
