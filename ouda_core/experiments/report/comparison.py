"""The papers' kind of table: methods down, each under its own source-only row, averaged over seeds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ouda_core.experiments.report import protocols
from ouda_core.experiments.report.baselines import Values, baseline_labels, by_baseline
from ouda_core.experiments.report.cells import legend, marked, over_seeds, with_interval
from ouda_core.experiments.report.content import Cell, Number, Table, grouped
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.trials import Trial

_SUMMARIES: dict[str, Callable[..., np.ndarray]] = {"average": np.mean, "worst": np.min}


@dataclass(frozen=True)
class Reading:
    """One trial's part in one column."""

    trial: Trial
    column: str
    value: float | None = None
    baseline: float | None = None
    whole: float | None = None
    """In an ablation, the value of the method with all its parts."""
    whole_lost_steps: bool = False

    def difference(self, kind: str) -> float | None:
        other = self.baseline if kind == "gain" else self.whole
        return None if self.value is None or other is None else self.value - other


def read(
    trials: Iterable[Trial],
    measure: Callable[[Run], tuple[float | None, float | None]],
    column: str | None = None,
) -> list[Reading]:
    """`measure` gives a value and its baseline. The column is the task, unless it is given."""
    return [
        Reading(trial, trial.task if column is None else column, *(measure(trial.run) if trial.run else ()))
        for trial in trials
    ]


def scores(trials: Iterable[Trial], protocol: str) -> list[Reading]:
    return read(trials, lambda run: (run.score(protocol), run.baseline_of(protocol)))


def conditions(runs: Sequence[Run]) -> dict[str, str]:
    """What must stand beside these runs' scores."""
    streams = dict.fromkeys(run.result["stream"] for run in runs)
    described = {
        "stream": [_marked(stream, runs) for stream in streams],
        "source data": ["used" if run.result["source_used"] else "not used" for run in runs],
        "evaluation set": [
            "test set" if run.result["evaluated_on"] == "test" else "streamed samples" for run in runs
        ],
    }
    return {key: ", ".join(dict.fromkeys(values)) for key, values in described.items()}


def _marked(stream: str, runs: Sequence[Run]) -> str:
    ordered = [run.order_follows_labels for run in runs if run.result["stream"] == stream]
    return stream + (" †" if all(ordered) else " († in some)" if any(ordered) else "")


def order_notes(runs: Iterable[Run], *, on_the_stream: bool = True) -> list[str]:
    note = " ".join(["†", protocols.ORDER, *[protocols.GAIN_FROM_ORDER] * on_the_stream])
    return [note] if any(run.order_follows_labels for run in runs) else []


def compare(
    readings: Sequence[Reading],
    *,
    name: str,
    title: str,
    protocol: str | None,
    facts: Mapping[str, str] = {},
    notes: Sequence[str] = (),
    style: str = ".1f",
    summaries: Sequence[str] = ("average",),
    difference: str | None = None,
    ranked: bool = True,
) -> list[Table]:
    """One table, or none if nothing was measured.

    After the columns come the `summaries` of them, `average` or `worst`, and then their average `difference`,
    `gain` or `change`. `ranked` says that more is better.
    """
    columns = list(dict.fromkeys(reading.column for reading in readings))
    rows = {
        variant: own
        for variant, own in grouped(readings, lambda reading: reading.trial.variant).items()
        if any(reading.value is not None for reading in own)
    }
    if not rows:
        return []
    runs = {variant: [each.trial.run for each in own if each.trial.run] for variant, own in rows.items()}
    groups = by_baseline({variant: _values(own, lambda each: each.baseline) for variant, own in rows.items()})
    labels = baseline_labels([variants for _, variants in groups], runs)
    shown = [
        variant
        for variant, own in rows.items()
        if not (variant.names_the_baseline and all(each.value == each.baseline for each in own))
    ]
    stated = {variant: conditions(runs[variant]) for variant in shown or rows}
    first = next(iter(stated.values()))
    varying = [key for key in first if len({each[key] for each in stated.values()}) > 1]
    difference = difference if shown else None
    layout = _Layout(columns, summaries if len(columns) > 1 else (), difference, style, _most_seeds(readings))

    body: list[list[Cell]] = []
    baselines = set()
    for label, (baseline, variants) in zip(labels, groups, strict=True):
        if any(value is not None for value in baseline.values()):
            baselines.add(len(body))
            body.append([label, *[""] * len(varying), *layout.cells(baseline), *[None] * bool(difference)])
        body += [
            [str(variant), *(stated[variant][key] for key in varying), *layout.row(rows[variant])]
            for variant in variants
            if variant in shown
        ]

    header = ["method", *varying, *columns, *layout.summaries, *filter(None, [difference])]
    ranks = range(1 + len(varying), len(header) - bool(difference))
    common = {key: value for key, value in first.items() if key not in varying} | {"seeds": str(layout.seeds)}
    explained = [f"The protocol `{protocol}` scores {protocols.MEANINGS[protocol]}."] if protocol else []
    explained += [*notes, *([protocols.DIFFERENCES[difference]] if difference else []), *legend(body)]
    if layout.summaries and any(row[ranks[-1]] is None for row in body):
        explained.append("Only a row with every task and seed has an average.")
    if len(baselines) > 1:
        explained.append(
            "Each method follows its own source-only row: what it answers before its first step."
        )
    explained += order_notes(
        (run for variant in stated for run in runs[variant]),
        on_the_stream=protocol in protocols.ON_THE_STREAM,
    )
    return [
        Table(
            name=name,
            title=title,
            header=header,
            rows=body,
            notes=explained,
            facts={**facts, **({"protocol": protocol} if protocol else {}), **common},
            baselines=frozenset(baselines),
            ranked=ranks if ranked else (),
        )
    ]


def _values(readings: Iterable[Reading], value: Callable[[Reading], float | None]) -> Values:
    return {(each.column, each.trial.seed): value(each) for each in readings}


def _most_seeds(readings: Sequence[Reading]) -> int:
    return max(map(len, grouped(readings, lambda each: (each.trial.variant, each.column)).values()))


@dataclass(frozen=True)
class _Layout:
    columns: Sequence[str]
    summaries: Sequence[str]
    difference: str | None
    style: str
    seeds: int

    def row(self, readings: Sequence[Reading]) -> list[Number | None]:
        cells = self.cells(_values(readings, lambda each: each.value))
        if kind := self.difference:
            # Seeds are the repeats, and the tasks are fixed: each seed gives one difference.
            layout = replace(self, summaries=["average"] * (len(self.columns) > 1), style=f"+{self.style}")
            cells.append(
                with_interval(layout.cells(_values(readings, lambda each: each.difference(kind)))[-1])
            )
        lost = {each.column for each in readings if each.trial.lost_steps}
        marks = [column in lost for column in self.columns] + [bool(lost)] * (len(cells) - len(self.columns))
        marks[-1] |= any(each.whole_lost_steps for each in readings)
        return list(map(marked, cells, marks))

    def cells(self, values: Values) -> list[Number | None]:
        keys = grouped(values, lambda key: key[0])
        series = [[values[key] for key in keys.get(column, ())] for column in self.columns]
        series += [self._summaries(values, _SUMMARIES[each]) for each in self.summaries]
        return [self._counted(over_seeds(each, self.style)) for each in series]

    def _summaries(self, values: Values, summarise: Callable[..., np.ndarray]) -> list[float | None]:
        """Each seed's summary of the columns, and nothing unless every seed has every column."""
        seeds = dict.fromkeys(seed for _, seed in values)
        grid = [[values.get((column, seed)) for column in self.columns] for seed in seeds]
        return [] if any(None in row for row in grid) else summarise(np.array(grid), axis=1).tolist()

    def _counted(self, cell: Number | None) -> Number | None:
        if cell is None or cell.remark or cell.seeds == self.seeds:
            return cell
        return replace(cell, remark="(1 seed)" if cell.seeds == 1 else f"({cell.seeds} seeds)")
