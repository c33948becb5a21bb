"""Which statistics batch normalisation uses. Outside these contexts it uses the stored ones."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from ouda_core.config.settings import StatisticsMode
from ouda_core.toolkit.decay import decayed

# Fewer samples say too little about their own moments, so the running estimate serves for them.
SMALLEST_BATCH = 8


class Statistics:
    def __init__(self, layers: Sequence[_BatchNorm], mode: StatisticsMode, horizon: int) -> None:
        self._layers = layers
        self._mode = mode
        self._horizon = horizon

    @contextmanager
    def of_target(self, samples: int, *, track: bool = False) -> Iterator[None]:
        """With `track`, the batch also enters the running estimate, which `predict` uses."""
        share = 1 - decayed(1.0, samples, self._horizon) if track else 0.0
        with ExitStack() as stack:
            if self._mode == "batch" and samples >= SMALLEST_BATCH:
                stack.enter_context(self._own_moments(share))
            elif track:
                for layer in self._layers:
                    stack.enter_context(layer.register_forward_pre_hook(partial(_track, share=share)))
            yield

    @contextmanager
    def of_source(self, samples: int) -> Iterator[None]:
        """Where the stored statistics follow the target, a source batch brings its own."""
        with ExitStack() as stack:
            if samples > 1:
                stack.enter_context(self._own_moments(0.0))
            yield

    @contextmanager
    def _own_moments(self, share: float) -> Iterator[None]:
        momenta = [layer.momentum for layer in self._layers]
        for layer in self._layers:
            layer.training, layer.track_running_stats, layer.momentum = True, share > 0, share
        try:
            yield
        finally:
            for layer, momentum in zip(self._layers, momenta, strict=True):
                layer.training, layer.track_running_stats, layer.momentum = False, True, momentum


@torch.no_grad()
def _track(layer: _BatchNorm, inputs: tuple[Tensor, ...], share: float) -> None:
    """The moments of a mixture of the old estimate and the batch: sound even for one sample."""
    assert layer.running_mean is not None
    assert layer.running_var is not None
    values = inputs[0].float()
    variance, mean = torch.var_mean(values, [0, *range(2, values.ndim)], correction=0)
    layer.running_var.lerp_(variance + (1 - share) * (mean - layer.running_mean).square(), share)
    layer.running_mean.lerp_(mean, share)
