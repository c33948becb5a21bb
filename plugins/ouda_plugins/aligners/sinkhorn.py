"""Align the target's features with the reference's by the Sinkhorn divergence."""

from torch import Tensor

from ouda_core import Aligner, Embedded, Reference
from ouda_plugins.discrepancies import sinkhorn


class Sinkhorn(Aligner):
    """An entropic estimate of the squared 2-Wasserstein distance in the whole feature space."""

    class Options(sinkhorn.SinkhornOptions, Aligner.Options):
        pass

    options: Options

    needs_reference = True
    needs_encoder = True

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        assert reference is not None
        distance = sinkhorn.Sinkhorn(**self.options.model_dump(exclude={"weight"}))
        return distance(target.features, reference.features)
