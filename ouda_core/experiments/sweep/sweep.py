"""Run the trials that are missing or have changed, after preparing what they share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

import torch

from ouda_core.experiments.sweep.folder import SweepFolder, mark_failed
from ouda_core.experiments.sweep.jobs import Preparation, Run
from ouda_core.experiments.sweep.pool import Pool
from ouda_core.experiments.sweep.settings import SweepSettings
from ouda_core.experiments.sweep.slurm import Cluster, Queue
from ouda_core.experiments.sweep.trials import Trial
from ouda_core.fitting.stage import build_network
from ouda_core.support.hashing import fingerprint
from ouda_core.support.progress import tracked

Ended = tuple[Trial, str | None]
"""A trial, and its error if it failed."""


def pending_in(folder: SweepFolder, trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if not (folder.is_current(trial) and folder.has_result(trial))]


def run_sweep(
    settings: SweepSettings, trials: Sequence[Trial], folder: SweepFolder, announce: Callable[[Ended], None]
) -> list[Ended]:
    """Return the trials that were run. The others' results were reused."""
    ended = []
    resources, queue = settings.resources, Queue(folder.path)
    is_local = resources.launcher == "local"
    launcher = Pool(resources, torch.cuda.device_count()) if is_local else Cluster(resources, queue)
    with folder.locked(), launcher:
        queue.cancel()
        pending = pending_in(folder, trials)
        _fetch_weights(pending)
        folder.lay_out(trials)
        for trial, error in _launch(launcher, pending, folder, keep=settings.keep_checkpoints):
            if error:
                mark_failed(folder.of(trial), error)
            ended.append((trial, error))
            announce((trial, error))
    return ended


def _fetch_weights(trials: Sequence[Trial]) -> None:
    """Here, where there is a network and a bad weight file stops the sweep before it changes anything."""
    for trial in {fingerprint(trial.config["backbone"]): trial for trial in trials}.values():
        build_network(trial.blueprint, load_weights=True)


def _launch(
    launcher: Pool | Cluster, trials: list[Trial], folder: SweepFolder, *, keep: bool
) -> Iterator[Ended]:
    # Models come first, so that no worker sits waiting for another to train one.
    prepared: set[str] = set()
    for shared, description in (("model", "Training source models"), ("features", "Embedding")):
        key_of = attrgetter(shared)
        groups = defaultdict(list)
        for trial in trials:
            if trial.config["cache"] and trial.features not in prepared:
                groups[key_of(trial)].append(trial)
        sharing = list(groups.values())
        prepared |= {group[0].features for group in sharing}
        jobs = [Preparation(group[0].config) for group in sharing]
        for index, error in tracked(launcher.run(jobs), description, len(jobs)):
            if error:
                # The fault may lie in this trial's target, so the others of its model get their own try.
                failed = [trial for trial in sharing[index] if trial.features == sharing[index][0].features]
                yield from ((trial, error) for trial in failed)
                trials = [trial for trial in trials if trial.features != failed[0].features]
    runs = [Run(trial.config, folder.of(trial), keep, bool(trial.settings)) for trial in trials]
    for index, error in tracked(launcher.run(runs), "Trials", len(runs)):
        yield trials[index], error
