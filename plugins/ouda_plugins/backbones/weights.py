"""Weight files that users name."""

import pickle
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from ouda_core import UserError


def load_weight_file(module: nn.Module, file: Path, *, ignore: tuple[str, ...] = ()) -> None:
    """Load a state dict from safetensors or from `torch.save`. Keys that start with `ignore` may differ."""
    try:
        if file.suffix == ".safetensors":
            state = safetensors.torch.load_file(file)
        else:
            state = torch.load(file, map_location="cpu", weights_only=True)
    except (OSError, SafetensorError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        cause = "it holds more than tensors" if isinstance(error, pickle.UnpicklingError) else error
        raise UserError(f"{file} cannot be read as a state dict: {cause}") from error
    if not isinstance(state, dict):
        raise UserError(f"{file} holds a {type(state).__name__}, not a state dict")
    kept = {key: value for key, value in state.items() if not str(key).startswith(ignore)}
    try:
        missing, unexpected = module.load_state_dict(kept, strict=False)
    except RuntimeError as error:
        raise UserError(f"{file} does not fit the network: {str(error).splitlines()[1].strip()}") from error
    if missing := [key for key in missing if not key.startswith(ignore)]:
        found = f", and has `{unexpected[0]}`" if unexpected else ""
        raise UserError(f"{file} does not fit the network: it lacks `{missing[0]}`{found}")
    if unexpected:
        raise UserError(f"{file} does not fit the network, which has no `{unexpected[0]}`")
