"""Checks on the names in a component's class, where a slip of the pen would pass in silence."""

import inspect
from abc import ABC
from collections.abc import Iterator
from difflib import get_close_matches
from types import CodeType
from typing import Any, Generic

from ouda_core.interfaces.component import Component
from ouda_core.testing.faults import require

_INTERFACES = Component.__module__.rpartition(".")[0]
_ALIKE = 0.8


def own_classes(component: Component) -> list[type]:
    """Those of its classes that are not ouda's or Python's."""
    kinds = (each for each in type(component).__mro__ if each not in (ABC, Generic, object))
    return [each for each in kinds if not each.__module__.startswith(_INTERFACES)]


def names_used(component: Component) -> set[str]:
    """The attributes and global variables that its methods mention."""
    members = (each for kind in own_classes(component) for each in vars(kind).values())
    functions = (
        getattr(each, "fget", None) or getattr(each, "func", None) or inspect.unwrap(each) for each in members
    )
    return {name for each in functions for name in _names_in(getattr(each, "__code__", None))}


def _names_in(code: Any) -> Iterator[str]:
    if isinstance(code, CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _names_in(constant)


def names_are_spelt_right(component: Component) -> None:
    own = own_classes(component)
    base = next(each for each in type(component).__mro__ if each not in own)
    defined = {name: member for kind in own for name, member in vars(kind).items()}
    free, used = [name for name in dir(base) if name[0] != "_" and name not in defined], names_used(component)
    for name, member in defined.items():
        if name[0] == "_" or hasattr(base, name) or name in used:
            continue
        alike = [each for each in free if callable(getattr(base, each)) == callable(member)]
        if meant := get_close_matches(name, alike, 1, _ALIKE):
            require(False, f"Nothing reads `{name}`. Did you mean `{meant[0]}`? If not, start it with `_`.")
        if inspect.isfunction(member) and list(inspect.signature(member).parameters)[1:2] == ["model"]:
            require(False, f"Nothing calls `{name}`: it is no hook of `{base.__name__}`. Rename it to one.")
    for name in getattr(component, "stream_options", ()):
        known = name in component.Options.model_fields or name == "weight"
        require(known, f"`stream_options` has `{name}`, which is no option. It is a tuple of their names.")
