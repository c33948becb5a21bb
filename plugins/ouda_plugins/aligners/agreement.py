"""The consistency loss of ROID, https://arxiv.org/abs/2306.00650."""

from torch import Tensor

from ouda_core import Embedded, Model
from ouda_plugins.aligners.self_training import SelfTraining
from ouda_plugins.jitter import JitterOptions, jitter
from ouda_plugins.losses import cross_entropies, weighted_mean


class Agreement(SelfTraining):
    """The symmetric cross-entropy between a picture and a jittered copy. Both sides learn."""

    class Options(JitterOptions, SelfTraining.Options):
        pass

    options: Options
    transforms_pictures = True

    def setup(self, model: Model) -> None:
        super().setup(model)
        self._jitter = jitter(model, self.options)

    def own_loss(self, target: Embedded) -> Tensor:
        plain, changed = target.logits, target.again(transform=self._jitter).logits
        return weighted_mean(cross_entropies(plain, changed) + cross_entropies(changed, plain), target) / 2
