"""The adapter's own random state and grad mode, kept apart from the caller's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from ouda_core.support.errors import UserError


def choose_device(name: str) -> torch.device:
    if name.startswith("cpu"):
        return torch.device(name)
    if name == "auto" and not torch.cuda.is_available():
        return torch.device("cpu")
    index = torch.device("cuda" if name == "auto" else name).index
    if (index or 0) >= torch.cuda.device_count():
        raise UserError(f"device: there is no `{name}` on this machine: use `auto` or `cpu`")
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


@contextmanager
def plain_mode(device: torch.device) -> Iterator[None]:
    """No gradient, no inference mode and no autocast, whatever the caller has switched on."""
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        yield


class RandomState:
    """Stands in for torch's global generator while it is `active`."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._device = device
        with plain_mode(device):
            self._state = torch.Generator().manual_seed(seed).get_state()

    @contextmanager
    def active(self, *, advance: bool = True) -> Iterator[None]:
        on_gpu = self._device.type == "cuda"
        with plain_mode(self._device), torch.random.fork_rng([self._device] if on_gpu else []):
            torch.set_rng_state(self._state)
            if on_gpu:
                # The GPU's generator follows from the CPU's, so one state serves on any device.
                seed = int(torch.randint(2**62, ()))
                torch.cuda.default_generators[self._device.index].manual_seed(seed)
            yield
            if advance:
                self._state = torch.get_rng_state()

    def state(self) -> dict[str, Tensor]:
        return {"random": self._state}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._state = state["random"].cpu().clone()
