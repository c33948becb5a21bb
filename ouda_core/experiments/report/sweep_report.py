"""What the report of a sweep holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ouda_core.experiments.report import protocols
from ouda_core.experiments.report.ablation_tables import ablation_tables
from ouda_core.experiments.report.cells import legend, marked
from ouda_core.experiments.report.choice_tables import choice_tables
from ouda_core.experiments.report.choosing import choose
from ouda_core.experiments.report.comparison import Reading, compare, read, scores
from ouda_core.experiments.report.content import Cell, Number, Picture, Report, Section, Table, grouped
from ouda_core.experiments.report.figures.sweep_curves import accuracy_curves, measure_curves
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.settings_tables import sensitivity_tables
from ouda_core.experiments.report.trials import Trial

_MOST_CLASS_COLUMNS = 12
_PROTOCOLS = ("last", "mean", "online", "unseen")
_BAND = "Lines are means over the finished seeds, and bands span the lowest to the highest."


def sweep_report(
    title: str, trials: Sequence[Trial], validators: Sequence[str] = (), plugins: Iterable[Path] = ()
) -> Report:
    states = Counter(trial.state for trial in trials)
    tasks = grouped(trials, lambda trial: trial.task)
    finished = grouped((trial for trial in trials if trial.run), lambda trial: trial.task)
    whole = [trial for trial in trials if not trial.whole]
    choices = choose(whole, validators, plugins)
    by_class = [table for task, own in tasks.items() for table in _recall(task, own)]
    sections = [
        Section("Accuracy", [table for each in _PROTOCOLS for table in _accuracy(whole, each)]),
        Section("Gains", [table for each in _PROTOCOLS for table in _gains(whole, each)]),
        Section("Ablation", ablation_tables(trials)),
        Section("Settings", [*choice_tables(whole, choices), *sensitivity_tables(whole)]),
        Section("Speed", _step_times(trials)),
        Section("Accuracy per step", _accuracy_pictures(trials)),
        Section("Classes", [*_balanced(trials, "last"), *_balanced(trials, "online"), *by_class]),
        Section("Visits", [table for task, own in tasks.items() for table in _visits(task, own)]),
        Section("Without labels", _without_labels(trials)),
        Section("Forgetting", [*_drift_tables(trials), *_drift_pictures(trials)]),
        Section(
            "Estimates", [picture for task, own in finished.items() for picture in _monitored(task, own)]
        ),
        Section("Notices", _notices(trials)),
        Section("Unfinished trials", _unfinished(trials)),
    ]
    summary = [f"{len(trials)} trials: {', '.join(f'{count} {state}' for state, count in states.items())}."]
    if lost := sum(trial.lost_steps for trial in trials):
        summary.append(f"Steps were undone in {lost} of them: see the notices.")
    if finished:
        summary.append("For one trial in detail, make the report of its folder.")
    return Report(title, summary, [section for section in sections if section.parts])


def _has_accuracy(trial: Trial) -> bool:
    return trial.run is not None and trial.run.score("last") is not None


def _accuracy(trials: Sequence[Trial], protocol: str) -> list[Table]:
    readings, name = scores(trials, protocol), f"accuracy-{protocol}"
    return compare(readings, name=name, title="Accuracy (%)", protocol=protocol, difference="gain")


def _gains(trials: Sequence[Trial], protocol: str) -> list[Table]:
    gains = [
        replace(each, value=each.difference("gain"), baseline=None)
        for each in scores(trials, protocol)
        if not (each.trial.variant.names_the_baseline and each.value == each.baseline)
    ]
    tables = compare(
        gains,
        name=f"gain-{protocol}",
        title="Points of accuracy gained over source-only",
        protocol=protocol,
        style="+.1f",
        summaries=("average", "worst"),
    )
    # It shows where a method does harm to a system in use.
    return [replace(table, main=protocol == "online") for table in tables]


def _step_times(trials: Sequence[Trial]) -> list[Table]:
    def measure(run: Run) -> tuple[float | None, None]:
        seconds = run.result.get("timings", {}).get("steps")
        return seconds and 1000 * seconds / run.result["steps"], None

    return compare(
        read(trials, measure),
        name="step-time",
        title="Milliseconds for one step",
        protocol=None,
        notes=["Without evaluation, and without frozen layers whose output was read from the cache."],
        style=".0f",
        summaries=(),
        ranked=False,
    )


def _balanced(trials: Sequence[Trial], protocol: str) -> list[Table]:
    def measure(run: Run) -> tuple[float | None, float | None]:
        if protocol in protocols.ON_THE_STREAM and run.result["evaluated_on"] == "test":
            # The run's per-class baseline is of the test set, so it has none to stand beside.
            return None, None
        return run.score(protocol, "balanced_accuracy"), run.score("source_only", "balanced_accuracy")

    title = "Balanced accuracy (%), the mean over classes"
    readings = read(trials, measure)
    return compare(readings, name=f"balanced-{protocol}", title=title, protocol=protocol, difference="gain")


def _recall(task: str, trials: Sequence[Trial]) -> list[Table]:
    classes = dict.fromkeys(name for trial in trials if trial.run for name in trial.run.result["classes"])
    if len(classes) > _MOST_CLASS_COLUMNS:
        return []

    def measure(name: str, run: Run) -> tuple[float | None, float | None]:
        recall = run.result.get("recall", {})
        return recall.get("last", {}).get(name), recall.get("source_only", {}).get(name)

    readings = [each for name in classes for each in read(trials, partial(measure, name), name)]
    return compare(readings, name=f"classes-{task}", title=f"{task}: accuracy (%) by class", protocol="last")


def _visits(task: str, trials: Sequence[Trial]) -> list[Table]:
    readings = []
    for trial in trials:
        times: Counter[int] = Counter()
        for visit in trial.run.result.get("visits", ()) if trial.run else ():
            times[visit["domain"]] += 1
            column = f"domain {visit['domain']}, visit {times[visit['domain']]}"
            during = visit["accuracy"]
            readings.append(Reading(trial, column, during["online"], during["source_only"]))
    columns = dict.fromkeys(reading.column for reading in readings)
    readings += [Reading(trial, column) for trial in trials if not trial.run for column in columns]
    return compare(
        readings,
        name=f"visits-{task}",
        title=f"{task}: accuracy (%) during each visit to a domain",
        protocol="online",
        notes=["Domains are numbered from 0, in the order of `target`."],
        summaries=(),
    )


def _without_labels(trials: Sequence[Trial]) -> list[Table]:
    def measure(run: Run) -> tuple[float | None, float | None]:
        return run.score("last", "nuclear_norm"), run.score("source_only", "nuclear_norm")

    return compare(
        read(trials, measure),
        name="nuclear-norm",
        title="Nuclear norm of the predictions",
        protocol="last",
        notes=[
            "From 0 to 1: high when answers are confident and spread over the classes. It proves no benefit."
        ],
        style=".3f",
        ranked=False,
    )


def _drift_tables(trials: Sequence[Trial]) -> list[Table]:
    def measure(side: str, run: Run) -> tuple[float, None]:
        return run.result["drift"][side], None

    return [
        table
        for side, meaning in protocols.DRIFTS.items()
        for table in compare(
            read(trials, partial(measure, side)),
            name=f"drift-{side}",
            title=f"Drift of the {side}'s features, averaged over the steps",
            protocol=None,
            notes=[f"It is {meaning}, so source-only has none. Its scale is the backbone's."],
            style=".4g",
            ranked=False,
        )
    ]


def _figures(trials: Iterable[Trial]) -> list[tuple[str, str, list[Trial]]]:
    """A name, a task and its trials for each figure. Methods with a grid are drawn apart from the others."""
    figures = []
    for task, own in grouped(trials, lambda trial: trial.task).items():
        kinds = grouped(own, lambda trial: bool(trial.variant.settings))
        figures += [
            (f"{task}-grid" if has_grid and len(kinds) > 1 else task, task, kind)
            for has_grid, kind in kinds.items()
        ]
    return figures


def _accuracy_pictures(trials: Sequence[Trial]) -> list[Picture]:
    return [
        Picture(
            f"accuracy-per-step-{name}",
            f"{task}: accuracy on the evaluation set after each evaluated step. {_BAND}",
            partial(accuracy_curves, task, own),
        )
        for name, task, own in _figures(filter(_has_accuracy, trials))
    ]


def _drift_pictures(trials: Sequence[Trial]) -> list[Picture]:
    return [
        Picture(
            f"drift-{side}-{name}",
            f"{task}: {meaning}. {_BAND}",
            partial(measure_curves, task, own, f"{side} drift", f"{side}_drift"),
        )
        for name, task, own in _figures(trial for trial in trials if trial.run)
        for side, meaning in protocols.DRIFTS.items()
    ]


def _monitored(task: str, trials: Sequence[Trial]) -> list[Picture]:
    monitored = [
        (name, trial) for trial in trials if trial.run for name in trial.run.steps[0].get("discrepancies", ())
    ]
    return [
        Picture(
            f"discrepancy-{name}-{task}",
            f"{task}: {name} between the source and each batch. {protocols.ESTIMATES}",
            partial(
                measure_curves, task, [each for _, each in own], f"{name} (estimate)", "discrepancies", name
            ),
        )
        for name, own in grouped(monitored, lambda pair: pair[0]).items()
    ]


def _notices(trials: Sequence[Trial]) -> list[Table]:
    rows: list[list[Cell]] = [
        [
            trial.task,
            str(trial.variant),
            str(trial.seed),
            str(each["step"]),
            marked(Number(each["times"], style=".0f"), trial.lost_steps),
            each["message"],
        ]
        for trial in trials
        if trial.run
        for each in trial.run.result["notices"]
    ]
    header = ("task", "method", "seed", "first step", "times", "notice")
    title = "What the methods reported"
    return [Table(name="notices", title=title, header=header, rows=rows, notes=legend(rows))] if rows else []


def _unfinished(trials: Sequence[Trial]) -> list[Table]:
    unfinished = sorted(
        (trial for trial in trials if not trial.run), key=lambda trial: trial.state == "pending"
    )
    rows: list[list[Cell]] = [
        [trial.state, trial.task, str(trial.variant), str(trial.seed), trial.folder, trial.cause]
        for trial in unfinished
    ]
    header = ("state", "task", "method", "seed", "folder", "cause")
    return (
        [Table(name="unfinished", title="Trials without a result", header=header, rows=rows)] if rows else []
    )
