"""What a grid's settings do, and which of them to choose without target labels."""

from collections.abc import Sequence

from ouda_core.experiments.report.comparison import SEEDS, conditions, order_notes, over_seeds
from ouda_core.experiments.report.content import Cell, Number, Table, grouped
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.trials import Trial, Variant

_SHOWN = ("source_only", "last", "mean", "online")


def sensitivity_tables(trials: Sequence[Trial]) -> list[Table]:
    """For each grid key, its values across: the SFD paper's Table 3."""
    keys = dict.fromkeys(setting.key for trial in trials for setting in trial.variant.settings)
    return [table for key in keys if (table := _sensitivity(trials, key)).rows]


def _sensitivity(trials: Sequence[Trial], key: str) -> Table:
    placed = [(trial, each.value) for trial in trials for each in trial.variant.settings if each.key == key]
    values = list(dict.fromkeys(value for _, value in placed))

    def others(trial: Trial) -> tuple[str, Variant]:
        rest = tuple(each for each in trial.variant.settings if each.key != key)
        return trial.task, Variant(trial.variant.method, rest)

    rows: list[list[Cell]] = []
    baselines = set()
    for (task, variant), own in grouped(placed, lambda pair: others(pair[0])).items():
        stated = conditions([trial.run for trial, _ in own if trial.run])
        columns = [[trial.run for trial, value in own if value == column] for column in values]
        for protocol in _SHOWN:
            cells = [over_seeds([run.score(protocol) if run else None for run in runs]) for runs in columns]
            if any(cells):
                baselines |= {len(rows)} if protocol == "source_only" else set()
                rows.append([task, str(variant), stated["stream"], stated["source data"], protocol, *cells])
    runs = [trial.run for trial, _ in placed if trial.run]
    return Table(
        name=f"grid-{key}",
        title=f"Accuracy (%) by {key}",
        header=["task", "method", "stream", "source data", "protocol", *values],
        rows=rows,
        facts={"evaluation set": conditions(runs)["evaluation set"]},
        notes=[SEEDS, "To pick a value from this table is to use target labels.", *order_notes(runs)],
        baselines=frozenset(baselines),
    )


def choice_tables(trials: Sequence[Trial]) -> list[Table]:
    rows: list[list[Cell]] = []
    for (task, method), own in grouped(trials, lambda trial: (trial.task, trial.variant.method)).items():
        if len({trial.variant for trial in own}) < 2:
            continue
        choices = {seed: _choose(rivals) for seed, rivals in grouped(own, lambda trial: trial.seed).items()}
        made = [choice for choice in choices.values() if choice]
        rows += [[task, method, str(seed), *choice] for seed, choice in choices.items() if choice]
        if len(made) > 1:
            missing: list[float | None] = [None] * (len(choices) - len(made))
            means = [_mean(column, missing) for column in zip(*made, strict=True)]
            rows.append([task, method, "mean", *means])
    if not rows:
        return []
    header = ["task", "method", "seed", "finished", "source only", "picked", "nuclear norm", "accuracy"]
    return [
        Table(
            name="choice",
            title="The setting picked without target labels, and the oracle's",
            header=[*header, "oracle (uses labels)", "oracle's accuracy"],
            rows=rows,
            facts={"protocol": "last"},
            notes=[
                "Picked: the highest nuclear norm of the predictions after the last step. It favours "
                "confident answers spread over all classes, so it misleads where the target's classes are "
                "unequal, and it cannot compare settings that change the evaluation set.",
                "The oracle is the best trial by target labels: an upper limit, and not a result to report.",
            ],
        )
    ]


def _choose(rivals: Sequence[Trial]) -> list[Cell]:
    finished: list[tuple[str, Run]] = [(each.variant.settings_text, each.run) for each in rivals if each.run]
    if not finished:
        return []
    picked, run = max(finished, key=lambda each: each[1].result["nuclear_norm"]["last"])
    oracle, best = max(finished, key=lambda each: each[1].score("last") or 0)
    return [
        f"{len(finished)} of {len(rivals)}",
        _score(run, "source_only"),
        picked,
        Number(run.result["nuclear_norm"]["last"], style=".4f"),
        _score(run, "last"),
        None if best.score("last") is None else oracle,
        _score(best, "last"),
    ]


def _score(run: Run, protocol: str) -> Number | None:
    value = run.score(protocol)
    return None if value is None else Number(value)


def _mean(column: Sequence[Cell], missing: list[float | None]) -> Cell:
    numbers = [cell for cell in column if isinstance(cell, Number)]
    return over_seeds([*(each.mean for each in numbers), *missing], numbers[0].style) if numbers else ""
