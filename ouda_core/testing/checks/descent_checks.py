"""Checks on the hooks by which a memory chooses what a step learns from."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ouda_core.interfaces.method import Memory
from ouda_core.testing.faults import described, require, unchanged_by
from ouda_core.testing.rig import Rig, images, stream


def weights_are_well_formed(memory: Memory) -> None:
    def spy(live: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        weights = unchanged_by(call, live.state, "`weigh_samples` changes `self.{}`. Move that to `observe`.")
        _require_weights(weights, len(arguments[1]), "weigh_samples")
        return weights

    Rig(memory, weigh_samples=spy).fit().play([*stream(), images(1, 0)[0]])


def replay_is_well_formed(memory: Memory) -> None:
    batches = stream()

    def spy(live: Memory, call: Callable[[], Any], _: tuple[Any, ...]) -> Any:
        pair = unchanged_by(call, live.state, "`replay_inputs` changes `self.{}`. Move that to `observe`.")
        if pair is None:
            return None
        require(
            isinstance(pair, tuple | list) and [isinstance(each, Tensor) for each in pair] == [True, True],
            f"`replay_inputs` returns {described(pair)}. Return None, or two tensors: inputs and weights.",
        )
        require(
            len(pair[0]) and pair[0].shape[1:] == batches[0].shape[1:],
            f"`replay_inputs` gives inputs as {described(pair[0])}. Give rows of `target.inputs`.",
        )
        _require_weights(pair[1], len(pair[0]), "replay_inputs")
        return pair

    Rig(memory, replay_inputs=spy).fit().play(batches)


def _require_weights(weights: Any, count: int, hook: str) -> None:
    require(
        isinstance(weights, Tensor) and weights.dtype == torch.float32 and weights.shape == (count,),
        f"`{hook}` gives weights as {described(weights)}. Give one float32 for each sample.",
    )
    require(
        weights.isfinite().all() and weights.min() >= 0,
        f"`{hook}` gives a weight that is negative or not finite. Guard its divisions.",
    )
