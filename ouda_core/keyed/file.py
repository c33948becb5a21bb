"""A fleet as a model file: the model that new keys start from, with all keys as its extra tensors."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ouda_core.interfaces.state import under, within
from ouda_core.keyed.shelf import Shelf
from ouda_core.keyed.state import Standing
from ouda_core.saving.model_file import FLEET, ModelFile
from ouda_core.support.versions import FLEET_FORMAT, refuse_newer


def stored(shelf: Shelf) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The `extra` of a model file, and its tensors."""
    states, ends = bytearray(), []
    for key in shelf.standings:
        states += shelf.packed(key)
        ends.append(len(states))
    arrays = {
        "keys": np.frombuffer(bytearray(json.dumps(shelf.standings).encode()), np.uint8),
        "states": np.frombuffer(states, np.uint8),
    }
    tensors = {name: torch.from_numpy(each) for name, each in arrays.items()}
    tensors["ends"] = torch.tensor(ends, dtype=torch.int64)
    return {FLEET: {"format": FLEET_FORMAT}}, under(FLEET, tensors)


def unloaded(saved: ModelFile, shelf: Shelf) -> ModelFile:
    """Put the file's keys on the shelf, if it has any, and return the rest of it."""
    extra, tensors = saved.extra
    if FLEET not in extra:
        return saved
    refuse_newer(saved.path, extra[FLEET]["format"], FLEET_FORMAT)
    keys, states, ends = (within(FLEET, tensors)[name].numpy() for name in ("keys", "states", "ends"))
    standings = {key: Standing(*each) for key, each in json.loads(keys.tobytes()).items()}
    shelf.fill(standings, (each.tobytes() for each in np.split(states, ends)[:-1]))
    rest = {name: each for name, each in extra.items() if name != FLEET}
    return replace(
        saved,
        description=saved.description.model_copy(update={"extra": rest}),
        tensors={
            name: each for name, each in saved.tensors.items() if not name.startswith(f"extra.{FLEET}.")
        },
    )
