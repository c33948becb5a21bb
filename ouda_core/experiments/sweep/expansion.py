"""A sweep file becomes one config for each method, task and point of the grid."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from ouda_core.config.document import Document, Key, Origin, name_of
from ouda_core.config.reading import open_config
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.experiments.sweep.reading import SweepFile, select
from ouda_core.interfaces.stream import Stream
from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError

MAX_TRIALS = 5_000
_DATA_KEYS = ("source", "target", "test")
_WHAT_A_METHOD_IS = ("name", "aligners", "memories")


@dataclass(frozen=True)
class Cell:
    """A trial before validation. A label is None where the file has no such section."""

    task: str | None
    method: str | None
    settings: dict[str, Any]
    document: Document
    without: str | None = None
    """The part that an ablation has taken from the method."""


@dataclass(frozen=True)
class _Setting:
    dotted: str
    value: Any
    origins: Mapping[Key, Origin]
    """Of the value, at (), and of what is nested in it."""


def expand(sweep: SweepFile) -> Iterator[Cell]:
    rows = list(_rows(sweep))
    count = sum(len(tasks) * prod(len(axis) for axis in grid.values()) for _, tasks, grid in rows)
    require_room(sweep, count)
    if not count:
        raise sweep.document.error((), "no trial is left: the chosen methods run on none of the chosen tasks")
    recipe = _recipe(sweep)
    base = _changed(recipe, _settings(sweep, ("base",), sweep.settings.base))
    overrides = [_Setting(dotted, value, {(): origin}) for dotted, value, origin in sweep.overrides]
    for method, tasks, grid in rows:
        for task in tasks:
            layers = [recipe, base]
            if task is not None:
                of_task = _settings(sweep, ("tasks", task), sweep.settings.tasks[task])
                layers.append(_changed(layers[-1], of_task))
            if method is not None:
                layers.append(_changed(layers[-1], _method_settings(sweep, method)))
            for point in product(*grid.values()):
                settings = {each.dotted: each.value for each in point if each.dotted != "seed"}
                document = _changed(layers[-1], [*point, *overrides])
                yield Cell(task, method, settings, _with_shared_stream_options(document, layers))


def require_room(sweep: SweepFile, count: int) -> None:
    if count > MAX_TRIALS:
        message = f"{count:,} trials, but a sweep holds at most {MAX_TRIALS:,}: split it"
        raise sweep.document.error((), message)


def _with_shared_stream_options(document: Document, earlier: list[Document]) -> Document:
    """Choosing another stream keeps the options that it has too, such as the base's `batch_size`."""
    stream = document.data.get("stream") or {}
    own = stream if isinstance(stream, dict) else {}
    dropped = {
        name: (f"stream.{name}", value, layer.origin(("stream", name)))
        for layer in earlier
        if isinstance(layer.data.get("stream"), dict)
        for name, value in layer.data["stream"].items()
        if name != "name" and name not in own
    }
    known = Stream.Options.model_fields
    if dropped.keys() - known.keys():
        with suppress(UserError):  # Planning the trial says what is wrong, and where.
            registry = Registry(validated(Config, document.data, document, ()).plugins)
            chosen = registry.load("stream", str(name_of(stream) or "auto"))
            known = getattr(chosen, "Options", Stream.Options).model_fields
    kept = [each for name, each in dropped.items() if name in known]
    return document.with_values(kept) if kept and not isinstance(stream, list) else document


def _rows(sweep: SweepFile) -> Iterator[tuple[str | None, list[str | None], dict[str, list[_Setting]]]]:
    """Each method with its tasks and its grid."""
    shared = _grid(sweep, ("grid",), sweep.settings.grid)
    if not sweep.settings.methods:
        yield None, [*sweep.chosen["tasks"]] or [None], shared
    for label in sweep.chosen["methods"]:
        entry, key = sweep.settings.methods[label], ("methods", label)
        own = select(entry.get("tasks"), sweep.settings.tasks, sweep.document, (*key, "tasks"))
        tasks: list[str | None] = [task for task in own if task in sweep.chosen["tasks"]]
        grid = shared | _grid(sweep, (*key, "grid"), entry.get("grid") or {})
        yield label, tasks if sweep.settings.tasks else [None], grid


def _grid(sweep: SweepFile, key: Key, axes: Any) -> dict[str, list[_Setting]]:
    if not isinstance(axes, dict):
        raise sweep.document.error(key, "should be a mapping, such as {seed: [0, 1, 2]}")
    for dotted, values in axes.items():
        if not isinstance(values, list) or not values:
            example = f"`{dotted}.KEY: [1, 2]`" if isinstance(values, dict) else f"`{dotted}: [1, 2]`"
            raise sweep.document.error((*key, dotted), f"should be a list of values, such as {example}")
        if len({json.dumps(value, sort_keys=True) for value in values}) < len(values):
            raise sweep.document.error((*key, dotted), "a value is there twice: keep one")
        if len(values) > MAX_TRIALS:
            raise sweep.document.error((*key, dotted), f"a sweep holds at most {MAX_TRIALS:,} trials")
    # What the command line fixes no longer varies.
    fixed = {dotted for dotted, _, _ in sweep.overrides}
    return {
        dotted: [_setting(sweep, (*key, dotted, index), dotted, value) for index, value in enumerate(values)]
        for dotted, values in axes.items()
        if dotted not in fixed
    }


def _recipe(sweep: SweepFile) -> Document:
    name = sweep.settings.recipe
    if name is None:
        return Document({}, {(): sweep.document.origin(())})
    file = sweep.document.path(("recipe",), name)
    try:
        return open_config(file if file.is_file() else name)
    except UserError as error:
        raise sweep.document.error(("recipe",), str(error)) from error


def _method_settings(sweep: SweepFile, label: str) -> list[_Setting]:
    entry = {
        key: value for key, value in sweep.settings.methods[label].items() if key not in ("grid", "tasks")
    }
    if not any(key in entry for key in ("method", "method.name", "method.aligners", "method.memories")):
        entry = {"method": label} | entry
    return _settings(sweep, ("methods", label), entry)


def _settings(sweep: SweepFile, key: Key, values: Mapping[str, Any]) -> list[_Setting]:
    return [_setting(sweep, (*key, dotted), dotted, value) for dotted, value in values.items()]


def _setting(sweep: SweepFile, key: Key, dotted: str, value: Any) -> _Setting:
    origins = {(): sweep.document.origin(key)} | {
        place: sweep.document.origin((*key, *place)) for place in _places(value)
    }
    if sweep.settings.data and dotted.partition(".")[0] in _DATA_KEYS:
        origins = {
            place: origin if origin.label == "command line" else replace(origin, folder=sweep.settings.data)
            for place, origin in origins.items()
        }
    return _Setting(dotted, value, origins)


def _places(value: Any) -> Iterator[Key]:
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for slot, item in items:
        yield (slot,)
        yield from ((slot, *place) for place in _places(item))


def _changed(document: Document, settings: list[_Setting]) -> Document:
    for setting in sorted([*_kept(document, settings), *settings], key=lambda each: each.dotted.count(".")):
        origin = setting.origins[()]
        try:
            document = document.with_values([(setting.dotted, setting.value, origin)])
        except UserError as error:
            raise UserError(f"{origin.label}: {error}") from error
        key = tuple(setting.dotted.split("."))
        document.origins |= {(*key, *place): each for place, each in setting.origins.items()}
    return document


def _kept(document: Document, settings: list[_Setting]) -> Iterator[_Setting]:
    """Choosing another method keeps what is common to methods, such as the base's `method.iterations`."""
    before = document.data.get("method")
    for setting in settings:
        if setting.dotted == "method" and isinstance(before, dict):
            own = setting.value if isinstance(setting.value, dict) else {}
            for name, value in before.items():
                if name not in _WHAT_A_METHOD_IS and name not in own:
                    yield _Setting(f"method.{name}", value, {(): document.origin(("method", name))})
