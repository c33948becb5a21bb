"""A weight file goes into a network, or the user learns why not."""

import logging
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ouda_core import UserError
from ouda_plugins.backbones.weights.reading import is_left_out, read_checkpoint
from ouda_plugins.backbones.weights.search import COUNTER, TOP, Found, bare, find_weights, first_tensor

# Where training scripts put the model that they train, as opposed to its average or its teacher.
_MAIN_PLACES = ("state_dict", "model_state_dict", "model", TOP)


def load_weight_file(
    module: nn.Module, file: Path, *, key: str | None = None, ignore: tuple[str, ...] = ()
) -> None:
    """Load the module's weights from safetensors or from `torch.save`, wherever in the file they lie.

    `key` is the backbone's option `weights_key`, if it has one. Names that start with `ignore` are dropped
    unless the module has them.
    """
    checkpoint, wanted = read_checkpoint(file), module.state_dict()
    candidates = find_weights(checkpoint, wanted, key or "")
    if not candidates:
        raise UserError(_nothing_found(file, checkpoint, wanted, key))
    # Some files hold buffers that the network computes for itself, such as a table of positions.
    computed = {name for name, _ in module.named_buffers(remove_duplicate=False)}
    fitting, misfits = [], []
    for found in candidates:
        kept = {
            name: value
            for name, value in found.state.items()
            if name in wanted or not (name.startswith(ignore) or name in computed)
        }
        if misfit := _load(module, kept):
            misfits.append(misfit)
        else:
            fitting.append(replace(found, state=kept))
    if not fitting:
        raise UserError(f"{file} does not fit the network{misfits[0]}")
    if len(candidates) > 1:
        _load(module, _choose(file, fitting, key).state)


def _nothing_found(file: Path, checkpoint: Any, wanted: dict[str, Any], key: str | None) -> str:
    if key and (elsewhere := find_weights(checkpoint, wanted)):
        return f"backbone.weights_key: {file} has no weights under `{key}`, but under {_places(elsewhere)}"
    if (name := first_tensor(checkpoint)) is None:
        return f"{file} holds no state dict: save `model.state_dict()`, not the model"
    return f"{file} does not fit the network: it lacks `{next(iter(wanted), '')}`, and has `{name}`"


def _load(module: nn.Module, state: dict[str, Any]) -> str | None:
    """How the state does not fit. Only loading tells, as a layer may rename what an older version saved."""
    if unread := next((name for name, value in state.items() if is_left_out(value)), None):
        return f": `{unread}` is an object that cannot be read safely, and not a tensor"
    own, versioned = module.state_dict(), OrderedDict(state)
    if all(name in state or name.endswith(COUNTER) for name in own):
        # The names are today's, so the layers' versions are too. MNASNet refuses to load without one.
        versioned = OrderedDict(own | state)
        vars(versioned).update(vars(own))
    try:
        missing, unexpected = module.load_state_dict(versioned, strict=False)
    except (RuntimeError, ValueError) as error:
        return f": {str(error).splitlines()[:2][-1].strip()}"
    if missing:
        return f": it lacks `{missing[0]}`" + (f", and has `{unexpected[0]}`" if unexpected else "")
    return f", which has no `{unexpected[0]}`" if unexpected else None


def _choose(file: Path, fitting: list[Found], key: str | None) -> Found:
    if named := [each for each in fitting if key and bare(each.place) == bare(key)]:
        fitting = [each for each in named if each.place == key] or named
    if all(_same(each, fitting[0]) for each in fitting):
        return fitting[0]
    several = f"{file} holds several sets of weights that fit, under {_places(fitting)}"
    way_out = "save the one that you want to a file of its own"
    if key is not None:
        way_out = "name the one that you want as `backbone.weights_key`"
    for place in () if key else _MAIN_PLACES:
        main = [each for each in fitting if (bare(each.place) or TOP) == place]
        if len(main) == 1:
            logging.getLogger("ouda").warning(f"{several}. Took `{main[0].place}`; for another, {way_out}.")
            return main[0]
    raise UserError(f"{several}: {way_out}")


def _same(first: Found, second: Found) -> bool:
    pairs = ((value, second.state.get(name, value)) for name, value in first.state.items())
    return all(torch.equal(one, other.to(one)) for one, other in pairs if isinstance(one, Tensor))


def _places(found: list[Found]) -> str:
    return " and ".join(f"`{each.place}`" for each in found)
