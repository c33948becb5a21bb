"""The adapter's own random state and grad mode, kept apart from the caller's."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from ouda_core.support.device_trial import runs_the_defaults
from ouda_core.support.errors import UserError
from ouda_core.support.turns import exclusive

_MPS = torch.device("mps", 0)


def choose_device(name: str) -> torch.device:
    if name.startswith("cpu"):
        return torch.device(name)
    if name == "auto" and not torch.cuda.is_available():
        return _MPS if torch.backends.mps.is_available() and runs_the_defaults(_MPS) else torch.device("cpu")
    if name == "mps" and torch.backends.mps.is_available():
        return _MPS
    index = torch.device("cuda" if name == "auto" else name).index
    if name == "mps" or (index or 0) >= torch.cuda.device_count():
        raise UserError(f"device: there is no `{name}` on this machine: use `auto` or `cpu`")
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


def plain_mode(device: torch.device) -> AbstractContextManager[None]:
    """No gradient, no inference mode and no autocast, whatever the caller has switched on."""
    switched = torch.is_grad_enabled() or torch.is_inference_mode_enabled() or _autocasts(device)
    return _switching_off(device) if switched else nullcontext()


def mixed_precision(device: torch.device, *, wanted: bool, cache: bool = True) -> AbstractContextManager[Any]:
    """Autocast to bfloat16, or none. Entering one costs as much as a small layer, so it is spared."""
    if wanted or _autocasts(device):
        return torch.autocast(device.type, torch.bfloat16, enabled=wanted, cache_enabled=cache)
    return nullcontext()


def _autocasts(device: torch.device) -> bool:
    return torch.is_autocast_enabled(device.type)


@contextmanager
def _switching_off(device: torch.device) -> Iterator[None]:
    with torch.inference_mode(False), torch.no_grad(), mixed_precision(device, wanted=False):
        yield


@contextmanager
def _forked_on_cpu() -> Iterator[None]:
    """Several times quicker than `fork_rng`, which first looks for accelerators."""
    state = torch.get_rng_state()
    try:
        yield
    finally:
        torch.set_rng_state(state)


def _seed_accelerator(seed: int, device: torch.device) -> None:
    if device.type == "mps":
        torch.mps.manual_seed(seed)
    else:
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Within an active `RandomState`: draw from this seed for a while, and then go on as before."""
    with _forked_on_cpu():
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            _seed_accelerator(seed, device)
        yield


class RandomState:
    """Stands in for torch's global generator while it is `active`."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._device = device
        with plain_mode(device):
            self._state = torch.Generator().manual_seed(seed).get_state()

    @contextmanager
    def active(self, *, advance: bool = True) -> Iterator[None]:
        device, on_gpu = self._device, self._device.type != "cpu"
        forked = torch.random.fork_rng([device], device_type=device.type) if on_gpu else _forked_on_cpu()
        with exclusive(), plain_mode(device), forked:
            torch.set_rng_state(self._state)
            if on_gpu:
                # The GPU's generator follows from the CPU's, so one state serves on any device.
                _seed_accelerator(int(torch.randint(2**62, ())), device)
            yield
            if advance:
                self._state = torch.get_rng_state()

    def state(self) -> dict[str, Tensor]:
        return {"random": self._state}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._state = state["random"].cpu().clone()
