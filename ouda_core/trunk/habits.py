"""What a forward pass does beside answering, which decides whether it may run on two threads at once."""

import operator
from typing import Self

import torch
from torch import nn


class Habits:
    """Watches the pass that is made within it."""

    draws = writes = False

    def __init__(self, module: nn.Module) -> None:
        self._layers = list(module.modules())

    def __enter__(self) -> Self:
        self._random, self._before = torch.get_rng_state(), self._held()
        return self

    def __exit__(self, *_: object) -> None:
        after, self.draws = self._held(), not torch.equal(self._random, torch.get_rng_state())
        # A hook may keep what it sees anywhere.
        hooked = any(each._forward_hooks or each._forward_pre_hooks for each in self._layers)
        self.writes = (
            hooked or len(after) != len(self._before) or any(map(operator.is_not, after, self._before))
        )

    def _held(self) -> list[object]:
        """Each attribute of each layer, and what its lists and dicts hold."""
        held: list[object] = []
        for value in (value for layer in self._layers for value in vars(layer).values()):
            held += [
                value,
                *(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()),
            ]
        return held
