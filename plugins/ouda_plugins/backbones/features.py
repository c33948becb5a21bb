"""For inputs that are vectors already: a network's features, or the rows of a table."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ouda_core import Backbone, InputSpec, Network, UserError
from ouda_plugins.backbones.bottleneck import BottleneckOptions, bottleneck_and_head
from ouda_plugins.backbones.logistic import Logistic, Residual


class Standardise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.scale


class Features(Backbone):
    """A bottleneck and a head on vectors."""

    class Options(BottleneckOptions):
        standardise: bool | None = None
        """Scale each column by the source's mean and deviation. By default all but what looks like a
        network's rectified features: an array of 256 to 10,000 columns with no negative value."""
        logistic: bool = False
        """Fit a logistic regression first, and let the bottleneck and the head learn what it misses."""

    options: Options

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        if inputs.kind != "vectors":
            raise UserError(
                "backbone: `features` takes vectors, but the source holds images: use `cnn` or `timm`"
            )
        self._is_table = inputs.holds_measurements
        bottleneck, head = bottleneck_and_head(inputs.shape[0], classes, self.options)
        if self.options.logistic:
            bottleneck, head = Logistic(inputs.shape[0], classes, bottleneck), Residual(head, classes)
        return Network(body=Standardise(inputs.shape[0]), bottleneck=bottleneck, head=head)

    def warm_start(self, network: Network, source: Iterable[tuple[Tensor, Tensor]]) -> None:
        if isinstance(network.bottleneck, Logistic):
            network.bottleneck.fit((network.body(vectors), labels) for vectors, labels in source)

    def calibrate(self, network: Network, source: Iterable[Tensor]) -> None:
        assert isinstance(network.body, Standardise)
        count, signed = 0, False
        total = squares = origin = torch.zeros(())
        for batch in source:
            # Measured from one sample, so that a large offset does not swamp a small spread.
            origin = origin if count else batch[0].double()
            offsets = batch.double() - origin
            count, total, squares = (
                count + len(batch),
                total + offsets.sum(0),
                squares + offsets.square().sum(0),
            )
            signed = signed or bool(batch.min() < 0)
        wanted = self.options.standardise
        if wanted or (wanted is None and (signed or self._is_table)):
            deviation = (squares / count - (total / count).square()).clamp_min(0).sqrt()
            network.body.mean.copy_(origin + total / count)
            network.body.scale.copy_(torch.where(deviation > 0, deviation, 1))
