"""`ouda run` and `ouda check`."""

import shlex
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from ouda_core.cli.arguments import ConfigWords, Overwrite, Resume, config_and_overrides
from ouda_core.cli.output import long_job, print_table, say
from ouda_core.experiments.report.protocols import MEANINGS
from ouda_core.support.errors import UserError

app = typer.Typer()


@app.command()
def run(
    words: ConfigWords = None,
    out: Annotated[Path | None, typer.Option(help="The run's folder; by default a new one in runs/.")] = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit on the source, adapt along the target, and evaluate."""
    config, overrides = config_and_overrides(words)
    if out is None and resume:
        raise UserError("--resume needs --out, the folder of the run to go on with")
    out = out or _new_folder(Path(config).stem if config else "run")
    with long_job():
        from ouda_core.config.plan import plan_run
        from ouda_core.config.reading import open_config
        from ouda_core.experiments.run import execute

        plan = plan_run(open_config(config, overrides))
        for note in plan.notes:
            say(f"Note: {note}")
        if config in plan.resolver.registry.names("recipe") and not overrides and not Path(config).is_file():
            say(f"{plan.resolver.registry.find('recipe', config).entry.summary}.")
        say(f"Running {plan.blueprint.method.label} into {out}")
        _print_result(execute(plan, out, resume=resume, overwrite=overwrite))
        say(f"\nNext, draw this run as a page of tables and pictures: ouda report {shlex.quote(str(out))}")


def _new_folder(name: str) -> Path:
    folders = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def _print_result(result: Mapping[str, Any]) -> None:
    source = "with source data" if result["source_used"] else "without source data"
    say(f"{result['samples']:,} samples in {result['steps']:,} steps, {result['stream']}, {source}")
    for notice in result["notices"]:
        again = f" ({notice['times']} times)" if notice["times"] > 1 else ""
        say(f"Step {notice['step']}: {notice['message']}{again}")
    if undone := result.get("undone_steps"):
        say(f"Warning: {undone:,} of the steps were undone, so this is not what the whole method would give.")
    if "accuracy" not in result:
        say("The target has no labels, so there is no accuracy. The answers are in predictions.csv.")
        return
    accuracy, on_stream = result["accuracy"], result["evaluated_on"] == "stream"
    samples = "the new samples" if on_stream else "the test set"
    say(f"\nBefore adapting, the model was right on {accuracy['source_only']:.1f}% of {samples}.")
    if on_stream:
        say(f"While it adapted to them, {accuracy['online']:.1f}% of its answers were right.")
    say(f"After adapting, it is right on {accuracy['last']:.1f}%. It saw no label: those only score it.\n")
    rows = [
        (key, f"{value:.1f}", f"{result['balanced_accuracy'][key]:.1f}", MEANINGS[key])
        for key, value in result["accuracy"].items()
    ]
    print_table(("protocol", "accuracy", "balanced", "meaning"), rows, numbers=("accuracy", "balanced"))
    say("Accuracy is the percentage of right answers. Balanced gives each class the same weight.")
    if labelled := result.get("labelled"):
        say(f"Scored on the {labelled['samples']:,} of {labelled['of']:,} samples that have a label.")
    if result["evaluated_on"] == "test":
        say("source_only, last and mean are on the test set; unseen and online are on the stream.")


@app.command()
def check(words: ConfigWords = None) -> None:
    """Validate a config and its data without training, and print it resolved."""
    from ouda_core.config.plan import plan_run, plan_source
    from ouda_core.config.reading import open_config, to_yaml
    from ouda_core.fitting.stage import build_network
    from ouda_core.support.isolation import choose_device

    document = open_config(*config_and_overrides(words))
    whole = plan_run(document) if document.data.get("target") is not None else None
    plan = whole or plan_source(document)
    choose_device(plan.config.device)
    # A weight file is tried, but nothing is downloaded.
    names_a_file = any(isinstance(value, Path) for _, value in plan.blueprint.backbone.component.options)
    build_network(plan.blueprint, load_weights=names_a_file)
    if whole:
        say(to_yaml(whole.as_config()))
    verdict = "Valid." if whole else "Valid for `ouda fit`. `ouda run` also needs a `target`."
    for line in "\n".join([*plan.notes, verdict]).splitlines():
        say(f"# {line}")
