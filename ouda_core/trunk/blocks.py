"""The blocks of any network: the modules through whose output all of the input's influence passes."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ouda_core.interfaces.model import Layer, Place
from ouda_core.support.errors import UserError

_WEIGHING = ("conv", "linear", "matmul", "einsum", "multi_head_attention")
# Class, distillation and register tokens.
_MOST_LEADING = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Block(Layer):
    kind: Place = "block"
    spatial: bool = True
    axes: tuple[int, int]
    """Of the samples and of the channels in the module's output."""
    leading: int
    """How many tokens come before those of the picture's patches."""

    def visited(self, visit: Callable[[Tensor], Tensor], output: Tensor) -> Tensor:
        """`visit` sees samples × channels × positions."""
        whole = output if self.axes == (0, 1) else output.movedim(self.axes, (0, 1))
        values = whole[:, :, self.leading :] if self.leading else whole
        if (corrected := visit(values)) is values:
            return output
        if not self.leading and not torch.compiler.is_exporting() and corrected.stride() == whole.stride():
            return corrected.movedim((0, 1), self.axes)
        result = torch.empty_like(output)  # In the layout that the next module is used to.
        result.movedim(self.axes, (0, 1))[:, :, : self.leading] = whole[:, :, : self.leading]
        result.movedim(self.axes, (0, 1))[:, :, self.leading :] = corrected
        return result


class _Output(NamedTuple):
    name: str
    shape: tuple[int, ...]
    made: int
    """The number of the operation that gave it."""
    weights: int
    """How many layers with weights came before."""


class _Flow(TorchFunctionMode):
    """Follows all that derives from the input, from one operation to the next."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self._alive = [start]  # So that no id is used twice.
        self.made = {id(start): 0}
        self.last_read = [0]
        """For each operation, the last that read its result."""
        self.weights: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        given, results = list(tensors_in([args, kwargs])), list(tensors_in(result))
        origins = [self.made[id(each)] for each in given if id(each) in self.made]
        if origins and results:
            now = len(self.last_read)
            for origin in origins:
                self.last_read[origin] = now
            self.last_read.append(now)
            self.made |= dict.fromkeys(map(id, results), now)
            self._alive += results
            if getattr(func, "__name__", "").strip("_").startswith(_WEIGHING):
                self.weights += [each for each in given if each.ndim > 1 and id(each) not in self.made][-1:]
        return result

    def is_bypassed(self, operation: int) -> bool:
        return max(self.last_read[:operation], default=0) > operation


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)


def main_output(output: Any) -> Tensor | None:
    """Hugging Face's blocks return a tuple that begins with it."""
    first = output[0] if type(output) in (tuple, list) and output else output
    return first if isinstance(first, Tensor) else None


def find_blocks(
    trunk: nn.Module, example: Tensor, samples: int, named: Sequence[str], start: int
) -> list[Block]:
    """Those that are `named` or, with none, the last such module before each further layer of weights.

    `samples` is how many the layers see of `example`, and `start` is the first block's index.
    """
    flow, outputs = _Flow(example), list[_Output]()

    def note(name: str, _: nn.Module, __: object, output: Any) -> None:
        values = main_output(output)
        made = flow.made.get(id(values), 0)
        outputs.append(_Output(name, () if values is None else tuple(values.shape), made, len(flow.weights)))

    with ExitStack() as hooks:
        for name, module in trunk.named_modules():
            if name and not hasattr(module, "original_name"):  # TorchScript takes no hooks.
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        with flow:
            trunk(example)
    calls = Counter(each.name for each in outputs)
    usable = {
        each: block
        for each in outputs
        if calls[each.name] == 1 and each.made and each.weights
        if (block := _block(each, flow.weights[each.weights - 1], samples, example.shape[2:]))
    }
    narrows = {each.weights: block for each, block in usable.items() if not flow.is_bypassed(each.made)}
    chosen = _named(list(usable.values()), named) if named else narrows.values()
    return [replace(block, index=index) for index, block in enumerate(chosen, start)]


def _block(output: _Output, weight: Tensor, samples: int, size: Sequence[int]) -> Block | None:
    """The channels are where the last weights leave them, unless only the other end has their number."""
    shape = output.shape
    if len(shape) < 3 or samples not in shape[:2]:
        return None
    batch = shape.index(samples)
    ends = [-1] if batch else [1, -1] if weight.ndim > 2 else [-1, 1]
    channels = next((axis for axis in ends if shape[axis] == len(weight)), ends[0])
    if (positions := math.prod(shape) // samples // shape[channels]) == 1:
        return None
    leading = _leading(positions, size) if len(shape) == 3 else 0
    return Block(index=0, name=output.name, width=shape[channels], axes=(batch, channels), leading=leading)


def _leading(tokens: int, size: Sequence[int]) -> int:
    """What is left over by a grid of square patches."""
    grids = (math.prod(side // patch for side in size) for patch in range(1, min(size) // 2 + 1))
    return min((tokens - grid for grid in grids if 0 <= tokens - grid <= _MOST_LEADING), default=0)


def _named(blocks: list[Block], patterns: Sequence[str]) -> list[Block]:
    """A name in the trunk has the user's own at its end. A `*` stands for one part of it."""

    def matches(block: Block, pattern: str) -> bool:
        wanted = pattern.split(".")
        parts = block.name.split(".")[-len(wanted) :]
        return len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))

    for pattern in patterns:
        if not any(matches(block, pattern) for block in blocks):
            raise UserError(
                f"method: no block is called `{pattern}`. Name a frozen module, as `named_modules` does, "
                "that runs once and whose output has channels and positions"
            )
    return [block for block in blocks if any(matches(block, pattern) for pattern in patterns)]
