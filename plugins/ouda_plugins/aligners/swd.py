"""Sliced Wasserstein alignment: the last term of Eq. 3 of https://arxiv.org/abs/2007.00197."""

from torch import Tensor

from ouda_core import Aligner, Embedded, Reference
from ouda_plugins.discrepancies import swd


class Swd(Aligner):
    """The squared sliced 2-Wasserstein distance, over directions that are drawn anew in each iteration."""

    class Options(swd.SwdOptions, Aligner.Options):
        pass

    options: Options

    needs_reference = True
    needs_encoder = True

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        assert reference is not None
        distance = swd.Swd(squared=True, seed=None, **self.options.model_dump(exclude={"weight"}))
        return distance(target.features, reference.features)
