"""The papers' kind of table: methods down, each under its own source-only row, averaged over seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ouda_core.experiments.report import protocols
from ouda_core.experiments.report.baselines import Values, baseline_labels, by_baseline
from ouda_core.experiments.report.content import Cell, Number, Table, grouped
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.trials import Trial

SEEDS = "Mean ± sample standard deviation over seeds; (1 of 3) marks a cell with seeds still missing."
_SUMMARIES: dict[str, Callable[..., np.ndarray]] = {"average": np.mean, "worst": np.min}


@dataclass(frozen=True)
class Reading:
    """One trial's part in one column."""

    trial: Trial
    column: str
    value: float | None = None
    baseline: float | None = None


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


def over_seeds(values: Sequence[float | None], style: str = ".1f") -> Number | None:
    present = [value for value in values if value is not None]
    if not present:
        return None
    deviation = float(np.std(present, ddof=1)) if len(present) > 1 else None
    remark = f"({len(present)} of {len(values)})" if len(present) < len(values) else ""
    return Number(float(np.mean(present)), deviation, len(present), style, remark)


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


def order_notes(runs: Iterable[Run]) -> list[str]:
    return [f"† {protocols.ORDER}"] if any(run.order_follows_labels for run in runs) else []


def compare(
    readings: Sequence[Reading],
    *,
    name: str,
    title: str,
    protocol: str | None,
    notes: Sequence[str] = (),
    style: str = ".1f",
    summary: str | None = "average",
) -> list[Table]:
    """One table, or none if nothing was measured. `summary` names a last column: `average` or `worst`."""
    columns = list(dict.fromkeys(reading.column for reading in readings))
    rows = {
        variant: own
        for variant, own in grouped(readings, lambda reading: reading.trial.variant).items()
        if any(reading.value is not None for reading in own)
    }
    if not rows:
        return []
    runs = {variant: [each.trial.run for each in own if each.trial.run] for variant, own in rows.items()}
    stated = {variant: conditions(own) for variant, own in runs.items()}
    first = next(iter(stated.values()))
    varying = [
        key for key in first if key == "source data" or len({each[key] for each in stated.values()}) > 1
    ]
    layout = _Layout(columns, summary if len(columns) > 1 else None, style, _most_seeds(readings))

    body: list[list[Cell]] = []
    baselines = set()
    groups = by_baseline(
        {
            variant: {(each.column, each.trial.seed): each.baseline for each in own}
            for variant, own in rows.items()
        }
    )
    labels = baseline_labels([variants for _, variants in groups], runs)
    for label, (baseline, variants) in zip(labels, groups, strict=True):
        if any(value is not None for value in baseline.values()):
            baselines.add(len(body))
            body.append([label, *[""] * len(varying), *layout.cells(baseline)])
        for variant in variants:
            if variant.names_the_baseline and all(each.value == each.baseline for each in rows[variant]):
                continue
            values = {(each.column, each.trial.seed): each.value for each in rows[variant]}
            body.append([str(variant), *(stated[variant][key] for key in varying), *layout.cells(values)])

    facts = {"protocol": protocol} if protocol else {}
    facts |= {key: value for key, value in first.items() if key not in varying} | {"seeds": str(layout.seeds)}
    explained = [f"`{protocol}`: {protocols.MEANINGS[protocol]}."] if protocol else []
    explained += [*notes, *([SEEDS] if layout.seeds > 1 else [])]
    if layout.summary and any(row[-1] is None for row in body):
        explained.append("Only a row with every task and seed has the last column.")
    if len(baselines) > 1:
        explained.append(
            "Each method follows its own source-only row: what it answers before its first step. Some "
            "replace the trained last layer by class means, and so start elsewhere."
        )
    explained += order_notes(run for own in runs.values() for run in own)
    header = ["method", *varying, *columns, *filter(None, [layout.summary])]
    return [
        Table(
            name=name,
            title=title,
            header=header,
            rows=body,
            notes=explained,
            facts=facts,
            baselines=frozenset(baselines),
        )
    ]


def _most_seeds(readings: Sequence[Reading]) -> int:
    return max(map(len, grouped(readings, lambda each: (each.trial.variant, each.column)).values()))


@dataclass(frozen=True)
class _Layout:
    columns: Sequence[str]
    summary: str | None
    style: str
    seeds: int

    def cells(self, values: Values) -> list[Number | None]:
        keys = grouped(values, lambda key: key[0])
        series = [[values[key] for key in keys.get(column, ())] for column in self.columns]
        if self.summary:
            series.append(self._summaries(values, _SUMMARIES[self.summary]))
        return [self._marked(over_seeds(each, self.style)) for each in series]

    def _summaries(self, values: Values, summarise: Callable[..., np.ndarray]) -> list[float | None]:
        """Each seed's summary of the columns, and nothing unless every seed has every column."""
        seeds = dict.fromkeys(seed for _, seed in values)
        grid = [[values.get((column, seed)) for column in self.columns] for seed in seeds]
        return [] if any(None in row for row in grid) else summarise(np.array(grid), axis=1).tolist()

    def _marked(self, cell: Number | None) -> Number | None:
        if cell is None or cell.remark or cell.seeds == self.seeds:
            return cell
        return replace(cell, remark="(1 seed)" if cell.seeds == 1 else f"({cell.seeds} seeds)")
