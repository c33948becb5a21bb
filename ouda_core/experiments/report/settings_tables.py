"""What a grid's settings do, by the target's labels."""

from collections.abc import Sequence

from ouda_core.experiments.report.cells import legend, marked, over_seeds
from ouda_core.experiments.report.comparison import conditions, order_notes
from ouda_core.experiments.report.content import Cell, Number, Table, grouped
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
        columns = [[trial for trial, value in own if value == column] for column in values]
        for protocol in _SHOWN:
            cells = [_cell(column, protocol) for column in columns]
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
        notes=[*legend(rows), "To pick a value from this table is to use target labels.", *order_notes(runs)],
        baselines=frozenset(baselines),
    )


def _cell(trials: Sequence[Trial], protocol: str) -> Number | None:
    number = over_seeds([each.run.score(protocol) if each.run else None for each in trials])
    return marked(number, protocol != "source_only" and any(each.lost_steps for each in trials))
