"""What the aligners that learn from the model's own predictions share."""

from abc import abstractmethod

from torch import Tensor

from ouda_core import Aligner, Embedded, Model, Reference
from ouda_plugins.crowding import Crowding, CrowdingOptions


class SelfTraining(Aligner):
    class Options(CrowdingOptions, Aligner.Options):
        cautious: bool = False
        """Fade the loss out while the recent predictions crowd into few classes."""

    options: Options

    @abstractmethod
    def own_loss(self, target: Embedded) -> Tensor:
        """The loss, before caution."""

    def setup(self, model: Model) -> None:
        self.crowding = Crowding(model, self.options) if self.options.cautious else None

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        if self.crowding is None:
            return self.own_loss(target)
        self.crowding.update(target.logits.argmax(1))
        return self.crowding.trust_in_shares() * self.own_loss(target)
