"""The moments of a layer's channels on the source: overall, for each class, and from sample to sample."""

from typing import NamedTuple

import torch
from torch import Tensor


def raw_moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the mean square of each sample's positions, both samples × channels."""
    if values.ndim == 2:
        return values.clone(), values.square()
    positions = tuple(range(2, values.ndim))
    return values.mean(positions), values.square().mean(positions)


def sample_moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each sample's positions, both samples × channels."""
    if values.ndim == 2:
        return values, torch.zeros_like(values)
    mean, square = raw_moments(values)
    return mean, (square - mean.square()).clamp_min(0)


class Surveyed(NamedTuple):
    """All but the first two are of a sample's first and second moment about `mean`, along an axis of two."""

    mean: Tensor
    variance: Tensor
    by_class: Tensor
    """Classes × 2 × channels. A class with no sample has the overall moments."""
    spread: Tensor
    """Their variance from sample to sample."""
    counts: Tensor


class Survey:
    """Sums over the source, which passes only once. In float64 on the CPU, as they hold fourth powers."""

    def __init__(self, classes: int, width: int) -> None:
        self._origin: Tensor | None = None
        self._counts = torch.zeros(classes, dtype=torch.float64)
        self._sums = torch.zeros(classes, 2, width, dtype=torch.float64)
        self._products = torch.zeros(3, width, dtype=torch.float64)

    def add(self, values: Tensor, labels: Tensor) -> None:
        mean, variance = (each.cpu().double() for each in sample_moments(values))
        # Measured from one sample, so that a large offset does not swamp a small spread.
        self._origin = mean[0] if self._origin is None else self._origin
        first = mean - self._origin
        second = variance + first.square()
        self._counts += labels.cpu().bincount(minlength=len(self._counts))
        self._sums.index_add_(0, labels.cpu(), torch.stack([first, second], 1))
        self._products += torch.stack([first.square(), first * second, second.square()]).sum(1)

    def result(self) -> Surveyed:
        assert self._origin is not None
        total = self._counts.sum()
        first, second = overall = self._sums.sum(0) / total
        expected = torch.stack([first.square(), first * second, second.square()])
        of_first, shared, of_second = self._products / total - expected
        counts = self._counts[:, None, None]
        class_first, class_second = torch.where(counts > 0, self._sums / counts, overall).unbind(1)
        return Surveyed(
            mean=self._origin + first,
            variance=(second - first.square()).clamp_min(0),
            by_class=torch.stack([class_first - first, class_second - first * (2 * class_first - first)], 1),
            spread=torch.stack([of_first, of_second - 4 * first * (shared - first * of_first)]).clamp_min(0),
            counts=self._counts,
        )
