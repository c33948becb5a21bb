"""Copies of the state from before a step, so that a failed step can be undone."""

import math
from collections.abc import Mapping

from torch import Tensor

# Batch norm writes its statistics without raising a tensor's version, and they are smaller than this.
_LARGE = 65_536


class Backup:
    """Copies a large constant, such as a covariance, only when its version says that it has changed."""

    def __init__(self) -> None:
        self.state: dict[str, Tensor] = {}
        self._seen: dict[str, tuple[Tensor, int]] = {}

    def take(self, state: Mapping[str, Tensor]) -> None:
        copies, seen = {}, {}
        for key, tensor in state.items():
            # Fused optimisers also write without raising the version.
            if tensor.numel() >= _LARGE and not tensor.requires_grad and not key.startswith("optimizer."):
                seen[key] = (tensor, tensor._version)
                if self._is_unchanged(key, tensor):
                    copies[key] = self.state[key]
                    continue
            copies[key] = tensor.detach().clone()
        self.state, self._seen = copies, seen

    def spoilt(self, state: Mapping[str, Tensor]) -> bool:
        """Whether a step has left NaN or an overflow behind, which would spoil every later one."""
        sums = {
            key: tensor.detach().sum()
            for key, tensor in state.items()
            if tensor.is_floating_point() and not self._is_unchanged(key, tensor)
        }
        return any(
            # A component may use infinity as a value of its own, and start from NaN.
            (total.isnan() or key.startswith(("model.", "optimizer.")))
            and (key not in self.state or self.state[key].sum().isfinite())
            for key, total in sums.items()
            if not math.isfinite(total)
        )

    def _is_unchanged(self, key: str, tensor: Tensor) -> bool:
        last, version = self._seen.get(key, (None, None))
        return last is tensor and version == tensor._version
