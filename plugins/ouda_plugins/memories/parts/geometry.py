"""The spaces in which `prototypes` compares a sample with a class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ouda_core import Stateful
from ouda_plugins.memories.parts.class_scores import class_scores

Batches = Callable[[], Iterable[tuple[Tensor, Tensor]]]
"""Starts a pass over the source's vectors and labels."""

# Of wider features, as a flattened map gives, the covariance would outweigh the network many times.
_WIDEST_WHITENED = 4096


class Geometry(Stateful, ABC):
    """Whitens by the covariance that the source's classes share, and centres on their means."""

    means: Tensor
    """Classes × width, in the whitened space."""
    factor: Tensor | None
    """The covariance's lower Cholesky factor, once fitted."""
    unchanging = ("means", "centre", "factor", "counts")

    def __init__(self, means: Tensor) -> None:
        self.means = means
        self.centre = means.new_zeros(means.shape[1])
        self.factor = None
        self.counts = means.new_ones(len(means))
        self.rectified = False
        self._inverse: Tensor | None = None

    def with_inverse(self) -> Self:
        """A copy that whitens by a plain product, as ONNX solves no equations."""
        twin = copy(self)
        if self.factor is not None:
            twin._inverse = torch.linalg.inv(self.factor.cpu().double()).T.to(self.factor)
        return twin

    def fit(self, batches: Batches, shrinkage: float | None) -> None:
        classes = len(self.counts)
        self.rectified = all(bool(vectors.min() >= 0) for vectors, _ in batches())
        width = next(iter(batches()))[0].shape[1]
        sums, self.counts = self.means.new_zeros(classes, width), torch.zeros_like(self.counts)
        for vectors, labels in batches():
            sums.index_add_(0, labels, self._reshape(vectors))
            self.counts += torch.bincount(labels, minlength=classes)
        means = sums / self.counts.clamp_min(1)[:, None]
        self.centre = means[self.counts > 0].mean(0)
        if width <= _WIDEST_WHITENED or isinstance(self, Gaussian):
            self.factor = self._factor(batches, means, shrinkage)
        self.means = self._whiten(means - self.centre) * (self.counts > 0)[:, None]

    def _factor(self, batches: Batches, means: Tensor, shrinkage: float | None) -> Tensor:
        scatter = means.new_zeros(means.shape[1], means.shape[1])
        for vectors, labels in batches():
            residuals = self._reshape(vectors) - means[labels]
            scatter.addmm_(residuals.T, residuals)
        samples = int(self.counts.sum())
        # On the CPU, as not every accelerator has float64.
        covariance = scatter.cpu().double() / samples
        shrinkage = self._shrinkage(covariance, samples) if shrinkage is None else shrinkage
        variance = covariance.diagonal().mean().clamp_min(1e-6 * means.var(0).mean().cpu() + 1e-20)
        covariance.mul_(1 - shrinkage).diagonal().add_(shrinkage * variance)
        return torch.linalg.cholesky(covariance).to(means).contiguous()

    def place(self, vectors: Tensor) -> Tensor:
        return self._whiten(self._reshape(vectors) - self.centre)

    def _whiten(self, centred: Tensor) -> Tensor:
        if self.factor is None:
            return centred
        if self._inverse is not None:
            return centred @ self._inverse
        # Half the work of a product with the inverse, whose zeros would be read and multiplied too.
        return torch.linalg.solve_triangular(self.factor, centred.T, upper=False).T.contiguous()

    @abstractmethod
    def _reshape(self, vectors: Tensor) -> Tensor: ...

    @abstractmethod
    def _shrinkage(self, covariance: Tensor, samples: int) -> float: ...

    @abstractmethod
    def scores(self, points: Tensor, prototypes: Tensor) -> Tensor:
        """Logits, samples × classes."""

    @abstractmethod
    def unexplained(self, points: Tensor, assignments: Tensor) -> Tensor:
        """What is left of each point after its classes' part is taken out."""

    def shows(self, shift: Tensor, samples: float) -> bool:
        """Whether a shift, estimated from so many samples, is worth acting on."""
        return True


class Cosine(Geometry):
    """For a network's features, whose direction tells the class and whose length does not."""

    def __init__(self, means: Tensor, scale: float) -> None:
        super().__init__(means)
        self._scale = scale

    def _reshape(self, vectors: Tensor) -> Tensor:
        # The root evens out the heavy tails of rectified features.
        return normalize(vectors.sign() * vectors.abs().sqrt() if self.rectified else vectors)

    def _shrinkage(self, covariance: Tensor, samples: int) -> float:
        # Far more than estimation needs: directions that are quiet on the source may not be on the target.
        return 0.7

    def scores(self, points: Tensor, prototypes: Tensor) -> Tensor:
        return self._scale * class_scores(normalize(points), normalize(prototypes))

    def unexplained(self, points: Tensor, assignments: Tensor) -> Tensor:
        # Only as much of a class as the point has. A large shift leaves little of any, and taking out
        # the whole mean would then hand every later sample to that class.
        directions = normalize(self.means)
        return points - (assignments * (points @ directions.T)) @ directions


class Gaussian(Geometry):
    """Linear discriminant analysis, for measurements such as a table's columns."""

    def _reshape(self, vectors: Tensor) -> Tensor:
        return vectors

    def _shrinkage(self, covariance: Tensor, samples: int) -> float:
        """The oracle-approximating estimate of Chen, Wiesel, Eldar and Hero."""
        trace, squares = covariance.trace().square(), covariance.square().sum()
        share = (squares + trace) / ((samples + 1) * (squares - trace / len(covariance))).clamp_min(1e-30)
        return float(share.clamp(1e-4, 1))

    def scores(self, points: Tensor, prototypes: Tensor) -> Tensor:
        return class_scores(points, prototypes, "euclidean") + self.counts.clamp_min(1e-6).log()

    def unexplained(self, points: Tensor, assignments: Tensor) -> Tensor:
        return points - assignments @ self.means

    def shows(self, shift: Tensor, samples: float) -> bool:
        """Between the class means, a shift looks like a change in the classes' shares. So it counts only
        if its part in the other directions is well above sampling noise."""
        # Apple's mps has no singular value decomposition.
        shift, means = shift.cpu(), self.means.cpu()
        beyond = shift - shift @ torch.linalg.pinv(means, rtol=1e-4) @ means
        noise = (len(shift) + 2) * (1 / max(samples, 1) + 1 / float(self.counts.sum()))
        return float(beyond.square().sum()) > 2 * noise

    def displacement(self, shift: Tensor) -> Tensor:
        """A shift of the whitened space, in the vectors' own units."""
        return shift if self.factor is None else self.factor @ shift
