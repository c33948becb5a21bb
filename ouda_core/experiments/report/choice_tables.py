"""What the validators picked, and what that was worth where there are labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ouda_core.experiments.report.cells import legend, marked, over_seeds
from ouda_core.experiments.report.choosing import STORED_SCORE, Choice, Option
from ouda_core.experiments.report.comparison import Reading, compare, read
from ouda_core.experiments.report.content import Cell, Number, Table, grouped, number_or_none
from ouda_core.experiments.report.trials import Trial

_ORACLE = "The oracle picks by target labels: an upper limit, and not a result to report."
# Less than a point is within what seeds do.
_LOSS = 1.0


def choice_tables(trials: Sequence[Trial], choices: Sequence[Choice]) -> list[Table]:
    """The first validator chooses. The others stand beside it in the last table."""
    if not choices:
        return []
    first = next(iter(choices[0].scores))
    return [_picks(choices, first), *_accuracy(trials, choices, first), *validators_table(choices)]


def _picks(choices: Sequence[Choice], validator: str) -> Table:
    rows: list[list[Cell]] = []
    for (task, variant), own in grouped(choices, lambda each: (each.planned[0].task, each.variant)).items():
        made = [_pick(each, validator) for each in own]
        labels = [[task, str(variant), str(each.planned[0].seed)] for each in own]
        rows += [[*label, *row] for label, row in zip(labels, made, strict=True)]
        if len(made) > 1:
            rows.append([task, str(variant), "mean", *map(_mean, zip(*made, strict=True))])
    header = ["task", "method", "seed", "finished", "source only", "picked", "score", "accuracy"]
    header += ["oracle (uses labels)", "oracle's accuracy"]
    has_labels = any(each.oracle.accuracy is not None for each in choices)
    notes = [*[_ORACLE] * has_labels, *legend(rows)]
    if validator == STORED_SCORE:
        notes.append("Some trials hold nothing else to choose by. For a better validator, run them again.")
    shown = [place for place in range(len(header)) if has_labels or place not in (4, 7, 8, 9)]
    return Table(
        name="choice",
        title="The setting picked without target labels",
        header=[header[place] for place in shown],
        rows=[[row[place] for place in shown] for row in rows],
        facts={"validator": validator, "protocol": "last"},
        notes=notes,
        main=True,
    )


def _pick(choice: Choice, validator: str) -> list[Cell]:
    picked, oracle = choice.pick(validator), choice.oracle
    return [
        f"{sum(each.adapted for each in choice.options)} of {len(choice.planned)}",
        number_or_none(picked.run.score("source_only")),
        _label(picked, choice),
        marked(Number(float(choice.scores[validator].max()), style=".4f"), picked.lost_steps),
        marked(number_or_none(picked.accuracy), picked.lost_steps),
        None if oracle.accuracy is None else _label(oracle, choice),
        marked(number_or_none(oracle.accuracy), oracle.lost_steps),
    ]


def _label(option: Option, choice: Choice) -> str:
    # With spaces, so that a narrow terminal does not break the line inside a number.
    settings = ", ".join(f"{each.short_key} = {each.value}" for each in option.trial.variant.settings)
    if option.adapted:
        return settings
    return "not adapting" + f" ({settings})" * (sum(not each.adapted for each in choice.options) > 1)


def _mean(column: Sequence[Cell]) -> Cell:
    numbers = [cell for cell in column if isinstance(cell, Number)]
    if not numbers:
        return "" if any(column) else None
    mean = over_seeds([each.mean for each in numbers], numbers[0].style)
    return marked(mean, any(each.remark for each in numbers))


def _accuracy(trials: Sequence[Trial], choices: Sequence[Choice], validator: str) -> list[Table]:
    """One row for each method: the table for a paper."""
    by_folder = {trial.folder: each for each in choices for trial in each.planned}
    chosen = {each.variant.method for each in choices}
    readings: dict[object, Reading] = {}
    for trial in trials:
        if choice := by_folder.get(trial.folder):
            picked = choice.pick(validator)
            shown = replace(picked.trial, variant=choice.variant)
            reading = Reading(shown, trial.task, picked.accuracy, picked.run.score("source_only"))
        elif trial.variant.method in chosen and not trial.run:
            reading = Reading(replace(trial, variant=trial.variant._replace(settings=())), trial.task)
        else:
            (reading,) = read([trial], lambda run: (run.score("last"), run.score("source_only")))
        readings[reading.trial.variant, trial.task, trial.seed] = reading
    return compare(
        list(readings.values()),
        name="accuracy-chosen",
        title="Accuracy (%) with settings chosen without target labels",
        protocol="last",
        facts={"validator": validator},
        notes=[
            "A method with several settings has one chosen for each task and seed, or else does not adapt."
        ],
        difference="gain",
    )


def validators_table(choices: Sequence[Choice]) -> list[Table]:
    scored = [each for each in choices if each.oracle.accuracy is not None]
    if not scored:
        return []
    picks = {name: [each.pick(name) for each in scored] for name in scored[0].scores}
    picks["oracle (uses labels)"] = [each.oracle for each in scored]
    rows = [[name, *_worth(own)] for name, own in picks.items()]
    return [
        Table(
            name="validators",
            title="Points of accuracy that the picks gain over source-only",
            header=["picked by", "mean", "worst", f"lose over {_LOSS:g}", "do not adapt", "balanced mean"],
            rows=rows,
            facts={"protocol": "last", "cases": str(len(scored))},
            notes=[
                "A case is one task, method and seed. Balanced accuracy is the mean over classes.",
                _ORACLE,
                *legend(rows),
            ],
            main=len(picks) > 2,
        )
    ]


def _worth(picks: Sequence[Option]) -> list[Cell]:
    def gains(section: str) -> np.ndarray:
        scores = [(each.run.result[section], each.protocol) for each in picks]
        return np.array([own[protocol] - own["source_only"] for own, protocol in scores])

    plain, lost_steps = gains("accuracy"), any(each.lost_steps for each in picks)
    return [
        marked(Number(float(plain.mean()), style="+.1f"), lost_steps),
        Number(float(plain.min()), style="+.1f"),
        Number(int((plain < -_LOSS).sum()), style=".0f"),
        Number(sum(not each.adapted for each in picks), style=".0f"),
        Number(float(gains("balanced_accuracy").mean()), style="+.1f"),
    ]
