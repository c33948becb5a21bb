"""Information maximisation: the IM loss of SHOT, https://arxiv.org/abs/2002.08546."""

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from ouda_core import Embedded, Model, decayed
from ouda_plugins.aligners.self_training import SelfTraining
from ouda_plugins.losses import entropies, weighted_mean

# A rate of some percent needs this many samples to be measured.
_DOUBT_HORIZON = 720


class Infomax(SelfTraining):
    """Makes each prediction confident, and the predictions together spread over the classes."""

    class Options(SelfTraining.Options):
        diversity: NonNegativeFloat = 1.0
        """Weight of the entropy of the mean prediction, which pushes towards even classes."""
        horizon: NonNegativeInt = 0
        """Average that mean over about this many samples, so that it means something for small
        batches. With 0 it is each batch's own."""
        tolerance: float | None = Field(default=None, gt=1)
        """A class more than this factor above or below an even share is pushed no harder."""
        doubt: float | None = Field(default=None, gt=0, le=1)
        """Push in full only while augmentation changes the class of this share of the images, and by the
        square of the ratio below it. Uneven answers that are stable mean an uneven stream, not a bias."""

    options: Options
    draws = False

    @property
    def views(self) -> int:  # type: ignore[override]
        return 0 if self.options.doubt is None else 1

    def setup(self, model: Model) -> None:
        super().setup(model)
        self._model = model
        self.shares = torch.full((model.classes,), 1 / model.classes, device=model.device)
        self.changed = torch.zeros((), device=model.device)
        self.samples = 0.0

    def own_loss(self, target: Embedded) -> Tensor:
        mean = target.logits.softmax(1).mean(0)
        self.shares = mean.detach().lerp(self.shares, decayed(1.0, len(target), self.options.horizon))
        # With the batch's own shares this has the value and, on the simplex, the gradient of −Σ m log m.
        evenness = -(mean * self._bounded(self._against_the_source(self.shares)).log()).sum()
        doubt = weighted_mean(entropies(target.logits), target)
        return doubt - self.options.diversity * self._need(target) * evenness

    def _against_the_source(self, shares: Tensor) -> Tensor:
        """With caution, a share between an even one and the source's counts as even, and is not pushed."""
        if not self.options.cautious:
            return shares
        even, source = 1 / len(shares), self._model.shares
        return even * shares / shares.clamp(source.clamp_max(even), source.clamp_min(even))

    def _bounded(self, shares: Tensor) -> Tensor:
        if self.options.tolerance is None:
            return shares.clamp_min(1e-12)
        return shares.clamp(1 / self.options.tolerance / len(shares), self.options.tolerance / len(shares))

    def _need(self, target: Embedded) -> Tensor | float:
        if self.options.doubt is None:
            return 1.0
        changed = (target.views[0].logits.argmax(1) != target.logits.argmax(1)).sum()
        self.changed = decayed(self.changed, len(target), _DOUBT_HORIZON) + changed
        self.samples = decayed(self.samples, len(target), _DOUBT_HORIZON) + len(target)
        return (self.changed / self.samples / self.options.doubt).clamp_max(1).square()
