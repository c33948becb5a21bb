"""A frozen convolution that keeps its weights in the order in which the CPU's kernel reads them."""

from typing import Any

import torch
from torch import Tensor, nn


def can_pack(convolution: nn.Conv2d) -> bool:
    return (
        convolution.weight.is_cpu
        and convolution.padding_mode == "zeros"
        and not isinstance(convolution.padding, str)
        and bool(torch.backends.mkldnn.enabled)
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )


class PackedConvolution(nn.Module):
    """Torch reorders the weights in every call, which takes a third of ResNet-50's time for one image.

    The operators are those of torch's compiler and not public, so compare the answer before relying on it.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.plain = convolution
        self._packed: tuple[torch.Size, Tensor] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_packed": None}

    def forward(self, inputs: Tensor) -> Tensor:
        plain, operators = self.plain, torch.ops.mkldnn
        geometry = (plain.padding, plain.stride, plain.dilation, plain.groups)
        # The best order depends on the input's shape, the batch size included.
        if self._packed is None or self._packed[0] != inputs.shape:
            weight = operators._reorder_convolution_weight(plain.weight, *geometry, inputs.shape)
            self._packed = (inputs.shape, weight)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        return operators._convolution_pointwise(
            inputs, self._packed[1], plain.bias, *geometry, "none", [], ""
        )
