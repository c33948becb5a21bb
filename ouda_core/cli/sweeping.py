"""`ouda sweep`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ouda_core.cli.output import complain, long_job, say
from ouda_core.support.errors import UserError

if TYPE_CHECKING:
    from ouda_core.experiments.sweep.sweep import Ended

app = typer.Typer()


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(help="The sweep file.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[key=value ...]", help="Dotted overrides.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The sweep's folder. Its results are reused.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Validate every trial, and run none.")] = False,
    delete_outdated: Annotated[
        bool,
        typer.Option("--delete-outdated", help="If no trial fails, delete all results that were set aside."),
    ] = False,
) -> None:
    """Run tasks × methods × a grid, locally or on Slurm. Only missing and changed trials run."""
    if out is None and not check:
        raise UserError("name the sweep's folder with --out DIR, or add --check to validate only")
    with long_job():
        try:
            failed = _sweep(file, overrides or [], out, check=check, delete_outdated=delete_outdated)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted. The same command finishes the sweep.") from None
    if failed:
        raise typer.Exit(1)


def _sweep(file: Path, overrides: list[str], out: Path | None, *, check: bool, delete_outdated: bool) -> int:
    from ouda_core.experiments.sweep.folder import SweepFolder
    from ouda_core.experiments.sweep.reading import read_sweep
    from ouda_core.experiments.sweep.sweep import pending_in, run_sweep
    from ouda_core.experiments.sweep.trials import plan_trials

    written = read_sweep(file, overrides)
    trials = plan_trials(written)
    for note in dict.fromkeys(f"{trial.task}: {note}" for trial in trials for note in trial.notes):
        say(f"Note: {note}")
    if out is None:
        say(f"Valid. Trials: {len(trials):,}.")
        return 0
    folder = SweepFolder(out.expanduser().resolve())
    pending = pending_in(folder, trials)
    changed = sum(map(folder.has_result, pending))
    say(f"Valid. Trials: {len(trials):,}. To run: {len(pending):,}, of which {changed:,} changed.")
    if check:
        return 0
    sys.stdout.flush()
    ended = run_sweep(written.settings, trials, folder, _announce)
    failed = sum(error is not None for _, error in ended)
    if delete_outdated and not failed and folder.outdated.exists():
        with folder.locked():
            shutil.rmtree(folder.outdated)
    elif changed:
        say(f"The old results of the changed trials are kept in {out / folder.outdated.name}.")
    say(f"{len(ended) - failed:,} done, {len(trials) - len(ended):,} reused, {failed:,} failed.")
    say(f"For tables and figures: ouda report {shlex.quote(str(out))}")
    return failed


def _announce(ended: "Ended") -> None:
    trial, error = ended
    if error:
        cause = error.strip().splitlines()[-1]
        complain(f"Failed: {trial.label}: {cause} (trials/{trial.name}/error.txt)")
    else:
        say(f"Done: {trial.label}")
        sys.stdout.flush()
