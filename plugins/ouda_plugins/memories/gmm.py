"""One Gaussian for each class of the source: Eqs. 1 and 2 of https://arxiv.org/abs/2007.00197."""

from collections.abc import Iterable
from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ouda_core import Embedded, Memory, Model, Reference

_DRAWS_PER_KEPT = 4


class Gmm(Memory):
    """Recalls confident samples of class Gaussians, which stand in for the source's features."""

    class Options(Memory.Options):
        confidence: float = Field(default=0.5, ge=0, lt=1)
        """τ: a draw is kept if the source head gives its class more than this probability."""
        shrinkage: float = Field(default=0.1, gt=0, le=1)
        """The share of each covariance that is replaced by a scaled identity."""
        per_class: PositiveInt = 200
        """Size of the pseudo-dataset for each class."""
        draw: Literal["predicted", "source"] = "predicted"
        """One sample of each target sample's predicted class, or classes by the source's shares."""

    options: Options
    leaves_weights = True

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        batches = [(batch.features, batch.labels, batch.logits.argmax(1)) for batch in source]
        features, labels, predictions = (torch.cat(column) for column in zip(*batches, strict=True))
        self.shares = torch.bincount(labels, minlength=model.classes) / len(labels)
        self.pseudo_dataset = features.new_zeros(model.classes, self.options.per_class, model.width)
        self.sizes = torch.zeros(model.classes, dtype=torch.long, device=model.device)
        for label in range(model.classes):
            members = labels == label
            # The best that there is: the class's right answers, else all of it, else everything.
            rows = next(
                each for each in (members & (predictions == label), members, labels >= 0) if each.any()
            )
            kept = self._confident_draws(model, label, *fit_gaussian(features[rows], self.options.shrinkage))
            self.pseudo_dataset[label, : len(kept)] = kept
            self.sizes[label] = len(kept)

    def _confident_draws(self, model: Model, label: int, mean: Tensor, covariance: Tensor) -> Tensor:
        noise = torch.randn(_DRAWS_PER_KEPT * self.options.per_class, len(mean), device=model.device)
        draws = mean.to(noise) + noise @ torch.linalg.cholesky(covariance).T.to(noise)
        probabilities = model.head(draws).softmax(1)
        passed = (probabilities.argmax(1) == label) & (probabilities[:, label] > self.options.confidence)
        if passed.any():
            return draws[passed][: self.options.per_class]
        # A class that the head is never sure of keeps its surest draws, so that it can still be recalled.
        return draws[probabilities[:, label].topk(max(1, self.options.per_class // 10)).indices]

    def recall(self, model: Model, target: Embedded) -> tuple[Tensor, Tensor]:
        if self.options.draw == "predicted":
            labels = target.logits.argmax(1)
        else:
            labels = torch.multinomial(self.shares, len(target), replacement=True)
        places = torch.randint(2**31, labels.shape, device=labels.device) % self.sizes[labels]
        return self.pseudo_dataset[labels, places], labels


def fit_gaussian(samples: Tensor, shrinkage: float) -> tuple[Tensor, Tensor]:
    """The mean and the shrunk covariance, which is positive definite even for one sample."""
    # On the CPU, as not every accelerator has float64.
    samples = samples.cpu().double()
    mean = samples.mean(0)
    centred = samples - mean
    covariance = centred.T @ centred / len(samples)
    # The floor also keeps a lone source sample from being stored as it is.
    variance = covariance.diagonal().mean().clamp_min(1e-2 * mean.square().mean() + 1e-12)
    identity = torch.eye(len(mean), dtype=mean.dtype)
    return mean, (1 - shrinkage) * covariance + shrinkage * variance * identity
