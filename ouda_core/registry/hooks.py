"""The hooks that a plugin may implement. Built-ins have no other way in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pluggy

PROJECT = "ouda"
KINDS = ("method", "aligner", "memory", "backbone", "stream", "dataset", "discrepancy", "validator", "recipe")

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a plugin's function as a hook, such as `ouda_register`."""


@dataclass(frozen=True)
class Entry:
    """One name in the registry.

    Examples:
        >>> from ouda_core import Entry, hookimpl
        >>> @hookimpl
        ... def ouda_register():
        ...     return [Entry("method", "gentle-mcc", {"name": "mcc", "iterations": 2}, "Two steps of MCC")]
    """

    kind: str
    """One of method, aligner, memory, backbone, stream, dataset, discrepancy, validator, recipe."""
    name: str
    """What a config calls it."""
    target: Any
    """A class, or `"module:Class"` to import it on use. For a method, a composition as a config
    would give it; for a recipe, the `Path` of a YAML file. A method, backbone or stream may also be
    a function from `Facts` to what a config would say in its place."""
    summary: str = ""
    """One line for `ouda list`."""
    paper: str = ""
    """The title of its paper, for `ouda show`."""


@hookspec
def ouda_register() -> Iterable[Entry]:
    """Return the plugin's entries."""
    raise NotImplementedError


@hookspec
def ouda_step_finished(folder: Path, record: Mapping[str, Any]) -> None:
    """A run, `ouda adapt` or an `Adapter` has finished a step. `folder` exists, and takes the plugin's files.

    In a run, `record` is the step's line of `steps.jsonl`. Elsewhere it is like that of an unlabelled target.
    """


@hookspec
def ouda_run_finished(folder: Path, result: Mapping[str, Any]) -> None:
    """The stream has ended. In a run, `result` is the content of `result.json` in `folder`."""
