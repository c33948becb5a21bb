"""Which methods of a table start from the same accuracy, and what to call each such start."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from ouda_core.experiments.report.content import grouped
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.trials import Variant

Values = dict[tuple[str, int], float | None]
"""By column and seed. None stands for a trial that was planned and has no value."""
# What may change the source model's accuracy, the likeliest cause first.
_CAUSES = ("backbone", "precision", "source", "test", "target", "stream")
_MOST_NAMED = 2


def by_baseline(own: Mapping[Variant, Values]) -> list[tuple[Values, list[Variant]]]:
    """Methods share a baseline unless theirs differ, or have only different seeds in a column of both."""
    known = {
        variant: {key: value for key, value in values.items() if value is not None}
        for variant, values in own.items()
    }
    baselines: list[dict[tuple[str, int], float]] = []
    places: dict[Variant, int] = {}
    # The fullest rows go first, so that partial ones find the baseline that they overlap.
    for variant in sorted(own, key=lambda variant: -len(known[variant])):
        fitting = [place for place, each in enumerate(baselines) if _agree(each, known[variant])]
        overlapping = [place for place in fitting if baselines[place].keys() & known[variant].keys()]
        places[variant] = [*overlapping, *fitting, len(baselines)][0]
        if places[variant] == len(baselines):
            baselines.append({})
        baselines[places[variant]] |= known[variant]
    return [
        ({key: baselines[place].get(key) for variant in variants for key in own[variant]}, variants)
        for place, variants in grouped(own, places.__getitem__).items()
    ]


def _agree(first: Mapping[tuple[str, int], float], second: Mapping[tuple[str, int], float]) -> bool:
    shared = first.keys() & second.keys()
    # One source model's scores can differ in their last digits from one method's run to another's.
    same = all(math.isclose(first[key], second[key], rel_tol=1e-7) for key in shared)
    apart = {column for column, _ in first}.isdisjoint(column for column, _ in second)
    return same and (bool(shared) or apart)


def baseline_labels(groups: Sequence[Sequence[Variant]], runs: Mapping[Variant, Sequence[Run]]) -> list[str]:
    """By the settings that differ. Where those do not tell them apart, by the methods that start there."""
    if len(groups) == 1:
        return ["source only"]
    settings = [_shared([run for variant in group for run in runs[variant]]) for group in groups]
    differing = [key for key in settings[0] if len({each.get(key) for each in settings} - {None}) > 1]
    keys = next(filter(None, ([key for key in differing if key[0] == cause] for cause in _CAUSES)), [])
    keys = [key for key in keys if key[-1] == "name"] or keys[:_MOST_NAMED]
    causes = [[f"{'.'.join(key)}={each[key]}" for key in keys if key in each] for each in settings]
    named = (
        cause if cause and causes.count(cause) == 1 else [*cause, _before(group)]
        for cause, group in zip(causes, groups, strict=True)
    )
    return [f"source only ({', '.join(each)})" for each in named]


def _before(group: Sequence[Variant]) -> str:
    methods = [each for each in group if not each.names_the_baseline]
    return f"before {methods[0]}" + " and others" * (len(methods) > 1) if methods else "no method"


def _shared(runs: Sequence[Run]) -> dict[tuple[str, ...], str]:
    """The settings that are the same in all of these runs."""
    first, *others = (_settings(run.config) for run in runs)
    return {key: value for key, value in first.items() if all(each.get(key) == value for each in others)}


def _settings(config: Mapping[str, Any]) -> dict[tuple[str, ...], str]:
    found: dict[tuple[str, ...], Any] = {}
    for cause in _CAUSES:
        value = config.get(cause)
        found |= {(cause, key): each for key, each in value.items()} if isinstance(value, dict) else {}
        found |= {(cause,): value} if isinstance(value, str) else {}
    return {key: _text(key, value) for key, value in found.items()}


def _text(key: tuple[str, ...], value: Any) -> str:
    if isinstance(value, str):
        return PurePath(value).name if key[-1] in ("path", "weights") else value
    return json.dumps(value, ensure_ascii=False)
