"""A method beside what is left of it without each of its parts."""

from collections.abc import Sequence
from dataclasses import replace

from ouda_core.experiments.report.comparison import Reading, compare, scores
from ouda_core.experiments.report.content import Table
from ouda_core.experiments.report.trials import Trial


def ablation_tables(trials: Sequence[Trial]) -> list[Table]:
    ablated = {trial.whole for trial in trials if trial.whole}
    own = [trial for trial in trials if trial.whole or trial.variant.method in ablated]
    return [
        replace(table, main=protocol == "last")
        for protocol in ("last", "online")
        for table in compare(
            _beside_the_whole(scores(own, protocol)),
            name=f"ablation-{protocol}",
            title="Accuracy (%) without each part in turn",
            protocol=protocol,
            difference="change",
        )
    ]


def _beside_the_whole(readings: Sequence[Reading]) -> list[Reading]:
    def key(trial: Trial, method: str) -> object:
        return method, trial.variant.settings, trial.task, trial.seed

    wholes = {key(each.trial, each.trial.variant.method): each for each in readings}
    pairs = ((each, wholes.get(key(each.trial, each.trial.whole))) for each in readings)
    return [
        replace(each, whole=whole.value, whole_lost_steps=whole.trial.lost_steps) if whole else each
        for each, whole in pairs
    ]
