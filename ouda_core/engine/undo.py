"""Copies of the state from before a step, so that a failed step can be undone."""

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
                last, version = self._seen.get(key, (None, None))
                if last is tensor and version == tensor._version:
                    copies[key] = self.state[key]
                    continue
            copies[key] = tensor.detach().clone()
        self.state, self._seen = copies, seen
