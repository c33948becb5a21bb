"""A few numbers of each picture: how they vary on the source, and what each class makes of them."""

import torch
from torch import Tensor

from ouda_core import Notice, Stateful

# With more, their own looks would outweigh the network, and few would have the samples to tell them.
_MOST_CLASSES = 100


def without_source(memory: str) -> Notice:
    return Notice(f"`{memory}` has not seen the source's pictures, and so corrects nothing: give `source`")


class Looks(Stateful):
    unchanging = ("centre", "unit", "by_class")

    def __init__(self, count: int, device: torch.device) -> None:
        self.centre, self.unit = torch.zeros(count, device=device), torch.ones(count, device=device)
        self.by_class: Tensor | None = None
        """The mean of each class's standard scores."""
        self.class_size = 0.0
        """The squared distance of the class that lies furthest out."""
        self._surveyed: list[tuple[Tensor, Tensor]] = []

    def survey(self, looks: Tensor, labels: Tensor) -> None:
        self._surveyed.append((looks, labels))

    def consolidate(self, classes: int) -> None:
        looks, labels = map(torch.cat, zip(*self._surveyed, strict=True))
        self._surveyed, spread = [], looks.std(0, correction=0)
        # A silent channel would otherwise outweigh all others at its first sound.
        self.centre, self.unit = looks.mean(0), spread + 0.05 * spread.mean() + 1e-12
        counts = labels.bincount(minlength=classes)
        sums = looks.new_zeros(classes, looks.shape[1]).index_add_(0, labels, self.scores(looks))
        means = sums / counts.clamp_min(1)[:, None]
        # The mean of a few samples lies far out by chance. James and Stein's shrinkage takes that back.
        sizes = (means.square().mean(1) - 1 / counts).clamp_min(0) * (counts > 2)
        self.class_size = float(sizes.max()) if counts.max() > 2 else 1.0
        if classes <= _MOST_CLASSES:
            self.by_class = means * (sizes / (sizes + 1 / counts))[:, None]

    def scores(self, looks: Tensor) -> Tensor:
        return (looks - self.centre) / self.unit

    def of_mix(self, excess: Tensor) -> tuple[Tensor, Tensor]:
        """How far the source's mean would move if its classes' shares did: in scores, and in looks."""
        scores = torch.zeros_like(self.unit) if self.by_class is None else excess @ self.by_class
        return scores, scores * self.unit
