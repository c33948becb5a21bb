"""A picture, a signal or a volume as a row of numbers that say how it looks, and little of what it shows."""

from functools import lru_cache

import numpy as np
from scipy import fft

from ouda_core.drift.samples.groups import dots

# A larger sample is cropped to about this many positions, as its centre shows its texture well enough.
_MOST_POSITIONS = 2**14
# A channel is correlated with so many after it, so that the row grows no faster than the channels.
_NEIGHBOURS = 8
_OCTAVES = {1: 8, 2: 4}
"""Bands along each axis, by the number of axes. With more axes there are two."""
# Energies below this part of a sample's total are rounding, such as the colour of a grey picture.
_QUIET = 1e-7
# In positions: the finest grain, and that of blocks and strokes.
_LAGS = (1, 4)
# Brightness and two differences of colour, which vary on their own where red, green and blue do not.
_COLOURS = fft.dct(np.eye(3), axis=0, norm="ortho")
_TINY = np.finfo(np.float32).tiny


def looks(samples: np.ndarray) -> np.ndarray:
    """From samples × channels × positions, along any number of axes, to samples × numbers."""
    cropped = _cropped(samples)
    means, values = _centred(cropped)
    channels = cropped.reshape(*cropped.shape[:2], -1)
    ends = channels.min(2), channels.max(2)
    # At a size of 1, 32 bits are enough for the rest, and twice as fast.
    size = np.sqrt(_mean(np.square(values).reshape(len(values), -1))[:, None]) + _TINY
    values = (values.reshape(len(values), -1) / size).astype(np.float32).reshape(values.shape)
    flat = values.reshape(*values.shape[:2], -1)
    scores = flat / np.sqrt(dots(flat, flat) / flat.shape[2] + _QUIET)[..., None]
    energies = _log_energies(values) + 2 * np.log(size)
    return np.concatenate([means, energies, *ends, *_shapes(scores), *_grain(values)], 1)


def spectrum(samples: np.ndarray) -> np.ndarray:
    """The first of those numbers: each channel's mean, and its energy in bands of frequency."""
    means, values = _centred(_cropped(samples))
    return np.concatenate([means, _log_energies(values)], 1)


def _cropped(samples: np.ndarray) -> np.ndarray:
    side = round(_MOST_POSITIONS ** (1 / (samples.ndim - 2)))
    centre = [slice(max(0, (size - side) // 2), (size + side) // 2) for size in samples.shape[2:]]
    return samples[:, :, *centre].astype(np.float64, order="C")


def _centred(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = samples.reshape(*samples.shape[:2], -1)
    if flat.shape[1] == len(_COLOURS):
        flat = _COLOURS @ flat
    means = _mean(flat)
    return means, (flat - means[..., None]).reshape(samples.shape)


def _log_energies(values: np.ndarray) -> np.ndarray:
    """In bands of frequency, which noise raises and blur lowers."""
    cosines = fft.dctn(values, axes=range(2, values.ndim), norm="ortho").reshape(*values.shape[:2], -1)
    energies = (np.square(cosines) @ _bands(values.shape[2:])).reshape(len(values), -1)
    return np.log(energies + _QUIET * _mean(energies)[:, None] + _TINY)


@lru_cache(maxsize=8)
def _bands(shape: tuple[int, ...]) -> np.ndarray:
    """Positions × bands: averages the cosines of each combination of octaves, the constant one aside."""
    octaves = _OCTAVES.get(len(shape), 2)
    edges = 0.5 ** np.arange(octaves - 1, 0, -1)
    members: np.ndarray = np.ones((1, 1), np.float32)
    for size in shape:
        members = np.kron(
            members, np.eye(octaves, dtype=np.float32)[np.digitize(np.arange(size) / size, edges)]
        )
    members[0] = 0
    return members / np.maximum(members.sum(0), 1).astype(np.float32)


def _shapes(scores: np.ndarray) -> list[np.ndarray]:
    """How heavy each channel's tails are, how it leans, and how it goes with its neighbours."""
    sizes, (channels, positions) = np.abs(scores), scores.shape[1:]
    return [
        _mean(sizes),
        dots(scores, sizes) / positions,
        (scores @ scores.swapaxes(1, 2))[:, _near(channels)] / positions,
    ]


@lru_cache(maxsize=8)
def _near(channels: int) -> np.ndarray:
    return np.tri(channels, k=_NEIGHBOURS, dtype=bool) & ~np.tri(channels, dtype=bool)


def _mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis. NumPy's own takes three times as long on a lone picture."""
    return np.add.reduce(values, -1) / values.shape[-1]


def _grain(values: np.ndarray) -> list[np.ndarray]:
    """How evenly the changes are spread along each axis: near 1 for noise, and near 0 for a few edges."""
    found = []
    for axis in range(2, values.ndim):
        along = np.swapaxes(values, 2, axis)
        for lag in (min(each, along.shape[2] - 1) for each in _LAGS):
            steps = np.abs(along[:, :, lag:] - along[:, :, : along.shape[2] - lag])
            steps = steps.reshape(*values.shape[:2], -1)
            size = np.sqrt(dots(steps, steps) / steps.shape[2])
            found.append(np.square(_mean(np.sqrt(steps))) / (size + _QUIET**0.5))
    return found
