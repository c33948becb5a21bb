"""A picture's cosine transform in opponent colours, and its bands of half an octave."""

from functools import lru_cache

import torch
from scipy import fft
from torch import Tensor

# The lowest band takes all that is slower than a 256th of the highest frequency.
BANDS = 16


@lru_cache(maxsize=16)
def _cosines(size: int, device: torch.device) -> Tensor:
    """A matrix, since ONNX and torch have no cosine transform. Of three channels, it gives the colours."""
    return torch.tensor(fft.dct(torch.eye(size).numpy(), axis=0, norm="ortho"), device=device)


@lru_cache(maxsize=8)
def bands_of(height: int, width: int, device: torch.device) -> Tensor:
    """Each cosine's band, from the highest frequencies down. The constant is in a last one of its own."""
    squares = (torch.arange(height)[:, None] / height).square() + (torch.arange(width) / width).square()
    bands = (-(squares / 2).log2()).clamp(max=BANDS - 1).long()
    bands[0, 0] = BANDS
    return bands.to(device)


def transformed(pictures: Tensor) -> Tensor:
    colours, rows, columns = (_cosines(int(size), pictures.device) for size in pictures.shape[1:])
    return rows @ (colours @ pictures.flatten(2)).unflatten(2, pictures.shape[2:]) @ columns.T


def restored(cosines: Tensor) -> Tensor:
    colours, rows, columns = (_cosines(int(size), cosines.device) for size in cosines.shape[1:])
    return (colours.T @ (rows.T @ cosines @ columns).flatten(2)).unflatten(2, cosines.shape[2:])


def powers(cosines: Tensor) -> Tensor:
    """Pictures × colours × bands: the mean power in each and, in place of the last, the mean colour."""
    height, width = cosines.shape[2:]
    members = _members(height, width, cosines.device)
    found = cosines.flatten(2).square() @ members
    found[:, :, BANDS] = cosines[:, :, 0, 0] / (height * width) ** 0.5
    return found


@lru_cache(maxsize=4)
def _members(height: int, width: int, device: torch.device) -> Tensor:
    members = torch.nn.functional.one_hot(bands_of(height, width, device).flatten()).float()
    return members / members.sum(0).clamp_min(1)
