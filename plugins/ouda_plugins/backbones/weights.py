"""Weight files that users name."""

import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from ouda_core import UserError

# Where training scripts put the weights in a checkpoint, and what torch's wrappers put before each name.
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
_WRAPPERS = ("module.", "_orig_mod.")
_ONLY_TENSORS = "it is damaged, or holds more than tensors: save `model.state_dict()`, not the model"


def load_weight_file(module: nn.Module, file: Path, *, ignore: tuple[str, ...] = ()) -> None:
    """Load a state dict from safetensors or from `torch.save`. Keys that start with `ignore` may differ."""
    try:
        if file.suffix == ".safetensors":
            state = safetensors.torch.load_file(file)
        else:
            state = torch.load(file, map_location="cpu", weights_only=True)
    except (OSError, SafetensorError, RuntimeError, EOFError, LookupError, pickle.UnpicklingError) as error:
        cause = _ONLY_TENSORS if isinstance(error, pickle.UnpicklingError) else error
        raise UserError(f"{file} cannot be read as a state dict: {cause}") from error
    if not isinstance(state, dict):
        raise UserError(f"{file} holds a {type(state).__name__}, not a state dict")
    kept = {key: value for key, value in _unwrapped(state, module).items() if not key.startswith(ignore)}
    try:
        missing, unexpected = module.load_state_dict(kept, strict=False)
    except RuntimeError as error:
        raise UserError(f"{file} does not fit the network: {str(error).splitlines()[1].strip()}") from error
    if missing := [key for key in missing if not key.startswith(ignore)]:
        found = f", and has `{unexpected[0]}`" if unexpected else ""
        raise UserError(f"{file} does not fit the network: it lacks `{missing[0]}`{found}")
    if unexpected:
        raise UserError(f"{file} does not fit the network, which has no `{unexpected[0]}`")


def _unwrapped(state: dict[Any, Any], module: nn.Module) -> dict[str, Any]:
    state = next((state[key] for key in _CHECKPOINT_KEYS if isinstance(state.get(key), dict)), state)
    names, wanted = [str(key) for key in state], module.state_dict().keys()
    while names and wanted.isdisjoint(names) and all(name.startswith(_WRAPPERS) for name in names):
        names = [name.partition(".")[2] for name in names]
    return dict(zip(names, state.values(), strict=True))
