"""Alignment by the Sinkhorn divergence of https://arxiv.org/abs/1810.08278."""

from torch import Tensor

from ouda_core import Aligner, Embedded, Reference
from ouda_plugins.discrepancies import sinkhorn


class Sinkhorn(Aligner):
    """An entropic estimate of the squared 2-Wasserstein distance in the whole feature space, per column."""

    class Options(sinkhorn.SinkhornOptions, Aligner.Options):
        pass

    options: Options

    needs_reference = True
    needs_encoder = True

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        assert reference is not None
        distance = sinkhorn.Sinkhorn(**self.options.model_dump(exclude={"weight"}))
        # Summed over a wide embedding, the distance drowns the cross-entropy and collapses the features.
        return distance(target.features, reference.features) / target.features.shape[1]
