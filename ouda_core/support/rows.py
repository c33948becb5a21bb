"""Random access to the samples of a data set, wherever they are held."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

_CHUNK_NUMBERS = 200_000


@dataclass(frozen=True)
class Rows:
    count: int
    take: Callable[[np.ndarray], Tensor]

    def __len__(self) -> int:
        return self.count

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, Tensor]]:
        """All rows, or the given ones, in order and in pieces of a size that suits the samples."""
        rows = np.arange(self.count) if rows is None else rows
        size = int(np.clip(_CHUNK_NUMBERS // self.take(rows[:1]).numel(), 16, 512))
        for start in range(0, len(rows), size):
            yield rows[start : start + size], self.take(rows[start : start + size])


def fixed_sample(rows: np.ndarray, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:size])


def held(tensor: Tensor) -> Rows:
    return Rows(len(tensor), partial(_selected, tensor))  # Unlike a lambda, it can be pickled.


def _selected(tensor: Tensor, rows: np.ndarray) -> Tensor:
    return tensor.index_select(0, torch.as_tensor(rows, device=tensor.device))


def joined(parts: Sequence[Rows]) -> Rows:
    """Several data sets numbered as one."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)])
    return Rows(int(starts[-1]), partial(_from_parts, parts, starts))


def _from_parts(parts: Sequence[Rows], starts: np.ndarray, rows: np.ndarray) -> Tensor:
    owners = np.searchsorted(starts, rows, side="right") - 1
    pieces = [parts[owner].take(rows[owners == owner] - starts[owner]) for owner in np.unique(owners)]
    return torch.cat(pieces)[torch.as_tensor(np.argsort(np.argsort(owners, kind="stable")))]
