"""Where in a checkpoint a network's weights lie: under which keys, and behind which prefix."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

# What DataParallel, torch.compile, activation checkpointing and FSDP put into a name, at any depth.
_WRAPPERS = frozenset({"module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"})
# Batch norm's counter is missing from old files and from some averages, and torch does without it.
COUNTER = "num_batches_tracked"
TOP = "."


@dataclass(frozen=True)
class Found:
    place: str
    """The keys and the prefix, joined by dots."""
    state: dict[str, Any]
    """By the network's own names, where it has them."""


def bare(name: str) -> str:
    """The name without wrappers."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def find_weights(checkpoint: Any, wanted: Mapping[str, Any], within: str = "") -> list[Found]:
    """The places that hold the most of the `wanted` names. `within` limits them to those at or under one."""
    by_bare = {bare(name): name for name in wanted}
    every = [
        (count, keys, prefix, entries)
        for keys, entries in _mappings(checkpoint, (), set())
        for prefix, count in _prefixes(entries, by_bare).items()
    ]
    asked = [each for each in every if not within or f"{_place(*each[1:3])}.".startswith(f"{within}.")]
    most = max((each[0] for each in asked), default=0)
    found = []
    for _, keys, prefix, entries in (each for each in asked if each[0] == most):
        # Names behind a longer prefix are another set's, as when a module holds its own average.
        others = tuple(
            other
            for count, at, other, _ in every
            if count >= most and at == keys and len(other) > len(prefix)
        )
        own = {
            name.removeprefix(prefix): value
            for name, value in entries.items()
            if name.startswith(prefix) and not name.startswith(others)
        }
        if any(bare(name) in by_bare for name in own):
            found.append(Found(_place(keys, prefix), _renamed(own, wanted, by_bare)))
    return found


def first_tensor(checkpoint: Any) -> str | None:
    """The name of any tensor, to show what the file has in place of what is wanted."""
    mappings = (entries for _, entries in _mappings(checkpoint, (), set()))
    return next((name for each in mappings for name in each if isinstance(each[name], Tensor)), None)


def _place(keys: tuple[str, ...], prefix: str) -> str:
    return ".".join([*keys, *prefix.split(".")[:-1]]) or TOP


def _mappings(
    value: Any, keys: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """Each dict once, however often the file refers to it."""
    if not isinstance(value, dict | list | tuple) or id(value) in seen:
        return
    seen.add(id(value))
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    entries = {str(key): each for key, each in pairs}
    if isinstance(value, dict):
        yield keys, entries
    for key, each in entries.items():
        yield from _mappings(each, (*keys, key), seen)


def _prefixes(entries: Mapping[str, Any], by_bare: Mapping[str, str]) -> Counter[str]:
    """For each prefix, how many of the network's names follow it."""
    pairs = set()
    for name, value in entries.items():
        if isinstance(value, Tensor) and not name.endswith(COUNTER):
            starts = [0, *(place + 1 for place, letter in enumerate(name) if letter == ".")]
            pairs |= {(name[:start], bare(name[start:])) for start in starts}
    return Counter(prefix for prefix, rest in sorted(pairs) if rest in by_bare)


def _renamed(own: Mapping[str, Any], wanted: Mapping[str, Any], by_bare: Mapping[str, str]) -> dict[str, Any]:
    """A plain value that the network has no name for, such as the epoch, is no weight."""
    state = {}
    for name, value in own.items():
        target = name if name in wanted else by_bare.get(bare(name), bare(name))
        # A second tensor for one name keeps its own, and is then reported as one too many.
        target = name if target != name and (target in own or target in state) else target
        if isinstance(value, Tensor) or target in wanted:
            state[target] = value
    return state
