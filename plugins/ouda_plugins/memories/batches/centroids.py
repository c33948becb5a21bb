"""SHOT's self-supervised pseudo-labelling: https://arxiv.org/abs/2002.08546."""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot, pad

from ouda_core import Answer, Embedded, Memory, Model, Reference, decayed
from ouda_plugins.losses import weighted_mean


class Centroids(Memory):
    """Teaches each sample the class of the nearest centroid of the target's own features."""

    class Options(Memory.Options):
        weight: NonNegativeFloat = 0.3
        """β: multiplies the cross-entropy with those classes."""
        horizon: PositiveInt = 1000
        """The centroids forget over this many samples."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.sums = torch.zeros(2, model.classes, model.width + 1, device=model.device)
        """Of unit features for each class: by the head's probabilities, and by the first round's labels."""

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        labels = self._clustered(model, target)[1]
        return weighted_mean(cross_entropy(target.logits, labels, reduction="none"), target)

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        self.sums = self._clustered(model, target)[0]

    @torch.no_grad()
    def _clustered(self, model: Model, target: Embedded) -> tuple[Tensor, Tensor]:
        """The sums with this batch in them, and its labels after two rounds."""
        units = normalize(pad(target.features, (0, 1), value=1.0))
        members, sums = target.logits.softmax(1), []
        for before in decayed(self.sums, len(target), self.options.horizon):
            sums.append(before + members.T @ units)
            # As in the authors' code, only a class that some sample has been given has a centroid.
            given = self.sums[1].any(1).index_fill(0, members.argmax(1), True)
            labels = (units @ normalize(sums[-1]).T).masked_fill(~given, -torch.inf).argmax(1)
            members = one_hot(labels, model.classes).float()
        return torch.stack(sums), labels
