"""`ouda fit`, `adapt`, `predict`, `reset`, `export` and `cache`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ouda_core.cli.arguments import ConfigWords, Overwrite, PluginFiles, Resume, config_and_overrides
from ouda_core.cli.output import complain, long_job, print_table, say
from ouda_core.cli.scoring import verdict
from ouda_core.support.errors import UserError

if TYPE_CHECKING:
    from ouda_core.deploy.answers import Answers
    from ouda_core.serving.session import Session

app = typer.Typer()
cache_app = typer.Typer(help="List or clear the cached features and source models.", no_args_is_help=True)
app.add_typer(cache_app, name="cache")

_SCORED_SOURCE = 2000


def _expanded(path: Path | None) -> Path | None:
    """A shell leaves the `~` of `--out=~/file` alone."""
    return path and path.expanduser()


ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A saved model, snapshot, checkpoint or ONNX file.")
]
Input = Annotated[
    str, typer.Argument(metavar="INPUT", help="A folder, list, table or array file; `-` reads image paths.")
]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]", help="Dotted overrides.")]
NewModel = Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.", callback=_expanded)]
Csv = Annotated[Path, typer.Option(metavar="CSV", help="Where the answers go.", callback=_expanded)]
Probabilities = Annotated[bool, typer.Option("--probabilities", help="Also write each class's probability.")]
SkipUnreadable = Annotated[
    bool, typer.Option("--skip-unreadable", help="Report damaged or missing images, and leave them out.")
]
AllowCode = Annotated[
    bool, typer.Option("--allow-code", help="Run the code that a model or skops file names.")
]


@contextmanager
def job_without_checkpoints() -> Iterator[None]:
    with long_job():
        try:
            yield
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted.") from None


@app.command()
def fit(
    out: NewModel,
    words: ConfigWords = None,
    overwrite: Overwrite = False,
    plugin: PluginFiles = None,
    allow_code: AllowCode = False,
) -> None:
    """Train on the source, or wrap the model that `estimator=` names, and save the model as one file."""
    with job_without_checkpoints():
        import numpy as np

        from ouda_core.config.plan import plan_source
        from ouda_core.config.reading import open_config
        from ouda_core.evaluation.evaluator import Labelled, predict_all
        from ouda_core.fitting.named_estimator import wrap_named
        from ouda_core.fitting.stage import fit_plan
        from ouda_core.saving.model_file import MODEL_FILE, save_model
        from ouda_core.support.files import FOREIGN_MODELS, claim, refuse_suffix
        from ouda_core.support.rows import fixed_sample

        refuse_suffix(out, FOREIGN_MODELS, MODEL_FILE)
        claim(out, overwrite=overwrite)
        document = open_config(*config_and_overrides(words))
        if plugin and isinstance(named := document.data.get("plugins", []), list):
            document.data["plugins"] = [*named, *(str(file.expanduser().absolute()) for file in plugin)]
        if "estimator" in document.data:
            (session, notes), source = wrap_named(document, allow_code=allow_code), None
        else:
            plan = plan_source(document)
            for note in plan.source.samples.notes if plan.source else ():
                say(f"Note: source: {note}")
            (session, source), notes = fit_plan(plan), []
        for note in notes + session.engine.notes + session.notes:
            say(f"Note: {note}")
        save_model(session, out)
        blueprint = session.engine.blueprint
        say(f"Saved {out}: {len(blueprint.classes)} classes, to adapt by {blueprint.method.label}.")
        if source:
            rows = fixed_sample(np.arange(len(source)), _SCORED_SOURCE)
            answers = predict_all(session.engine, Labelled(source.outputs), rows, fitted=True)
            right = answers.argmax(1) == source.labels[rows].cpu()
            say(f"It answers {right.float().mean():.1%} of {len(rows):,} source samples rightly.")
            if blueprint.backbone.component.options.train != "none":
                say(
                    "It was trained on those, so expect less of it on new ones: `ouda predict` measures that."
                )
        for line in session.drift.lines(session.engine) if session.drift.witness else ():
            say(line)
        if blueprint.method.uses_source:
            say("This method draws source batches, so `ouda adapt` will need --source.")


@app.command()
def adapt(
    model: ModelPath,
    target: Input,
    out: Csv,
    overrides: Overrides = None,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the adapted model.", callback=_expanded)
    ] = None,
    source: Annotated[str | None, typer.Option(help="The labelled source, if the method needs it.")] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Late labels by id, to score and improve the model.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep a state for each key in this column.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Share the keys out through this Dask scheduler.")
    ] = None,
    probabilities: Probabilities = False,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Also write how unlike the known classes each sample is.")
    ] = False,
    skip_unreadable: SkipUnreadable = False,
    resume: Resume = False,
    overwrite: Overwrite = False,
    plugin: PluginFiles = None,
    allow_code: AllowCode = False,
) -> None:
    """Adapt a model to unlabelled input, and write its answers as it goes."""
    with long_job():
        from ouda_core.deploy import commands
        from ouda_core.deploy.request import open_request

        request = open_request(
            model,
            target,
            overrides or (),
            source=source,
            labels=labels,
            by=by,
            plugins=plugin or (),
            allow_code=allow_code,
            skip_unreadable=skip_unreadable,
        )
        job, saved = commands.adapt(
            request,
            out,
            complain,
            save=save,
            probabilities=probabilities,
            unknown=unknown,
            cluster=cluster,
            resume=resume,
            overwrite=overwrite,
        )
    _print_summary(job.answers, out)
    session = job.driver.session
    scored = [verdict(comparison)] if (comparison := session.scores.comparison).samples else []
    for line in (*job.summary(), *scored, *session.notes):
        say(line)
    say(f"The model, adapted by {request.loader.blueprint.method.label}, is {saved}.")


@app.command()
def predict(
    model: ModelPath,
    target: Input,
    out: Csv,
    overrides: Overrides = None,
    probabilities: Probabilities = False,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
    plugin: PluginFiles = None,
    allow_code: AllowCode = False,
) -> None:
    """Answer each sample on its own, changing nothing. With labels, score it beside the source model."""
    with job_without_checkpoints():
        from ouda_core.deploy import commands
        from ouda_core.deploy.request import open_request
        from ouda_core.evaluation.scores import scores

        request = open_request(
            model,
            target,
            overrides or (),
            plugins=plugin or (),
            allow_code=allow_code,
            skip_unreadable=skip_unreadable,
        )
        answers = commands.predict(request, out, complain, probabilities=probabilities, overwrite=overwrite)
    _print_summary(answers, out)
    if "adapted" in answers.counts:
        scored = scores({name: answers.saved()[name] for name in ("source_only", "adapted")}, answers.classes)
        rows = [
            (name, f"{value:.1f}", f"{scored['balanced_accuracy'][name]:.1f}")
            for name, value in scored["accuracy"].items()
        ]
        print_table(("model", "accuracy", "balanced"), rows, numbers=("accuracy", "balanced"))
        if scored["accuracy"]["adapted"] < scored["accuracy"]["source_only"]:
            say("On these samples the adapted model is the worse one. `ouda reset` undoes its adaptation.")
        if (labelled := int(answers.counts["adapted"][1].sum())) < answers.total("answers"):
            say(f"Scored on the {labelled:,} of {answers.total('answers'):,} samples that have a label.")


def _print_summary(answers: "Answers", out: Path) -> None:
    skipped = f" Skipped {count:,} unreadable images." if (count := answers.total("skipped")) else ""
    total, changed = answers.total("answers"), answers.total("lost")
    say(f"{out} has {total:,} answers; {changed:,} differ from the source model's.{skipped}")
    if changed:
        columns = [answers.counts[name].tolist() for name in ("answers", "lost", "gained")]
        rows = [
            (name, *(f"{count:,}" for count in (before, lost, gained, before - lost + gained)))
            for name, before, lost, gained in zip(answers.classes, *columns, strict=True)
            if lost or gained
        ]
        say("Answers for each class whose answers changed, right or wrong:")
        header = ("class", "source model", "moved out", "moved in", "adapted")
        print_table(header, rows, numbers=header[1:])


@app.command()
def reset(
    model: ModelPath,
    out: NewModel,
    overwrite: Overwrite = False,
    plugin: PluginFiles = None,
    allow_code: AllowCode = False,
) -> None:
    """Write the model as it was fitted, from any saved file."""
    from ouda_core.saving.model_file import MODEL_FILE, save_model
    from ouda_core.support.files import FOREIGN_MODELS, refuse_suffix

    refuse_suffix(out, FOREIGN_MODELS, MODEL_FILE)
    session = _load(model, out, overwrite, plugin, allow_code, by="")  # It takes a fleet too.
    session.reset()
    save_model(session, out)
    say(f"Saved {out}: the model as fitted.")


@app.command()
def export(
    model: ModelPath,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="A .onnx or .safetensors file, or a .pt for `torch.load`.",
            callback=_expanded,
        ),
    ],
    overwrite: Overwrite = False,
    plugin: PluginFiles = None,
    allow_code: AllowCode = False,
) -> None:
    """Write the adapted model as ONNX, or its network as a plain state dict."""
    from ouda_core.saving.export import writer_for

    if out.resolve() == model.expanduser().resolve():
        raise UserError(f"{out} is what the command reads: write to another file")
    write = writer_for(out)
    notes = write(_load(model, out, overwrite, plugin, allow_code), out)
    say(f"Saved {out}.")
    for note in notes:
        say(f"Note: {note}")


def _load(
    model: Path,
    out: Path,
    overwrite: bool,
    plugins: list[Path] | None,
    allow_code: bool,
    by: str | None = None,
) -> "Session":
    from ouda_core.deploy.request import open_request
    from ouda_core.support.files import claim

    claim(out, overwrite=overwrite)
    return open_request(
        model, None, ["device=cpu"], plugins=plugins or (), allow_code=allow_code, by=by
    ).loader.session()


@cache_app.command("list")
def list_cache() -> None:
    """Show what the cache holds, and where."""
    from datetime import datetime

    from ouda_core.trunk.cache import cache_entries, cache_folder

    entries = cache_entries()
    rows = [
        (
            each.kind,
            each.key,
            f"{each.size / 1e6:,.1f}",
            f"{datetime.fromtimestamp(each.written):%Y-%m-%d %H:%M}",
        )
        for each in entries
    ]
    if rows:
        print_table(("kind", "key", "MB", "written"), rows, numbers=("MB",))
    say(f"{len(entries)} entries, {sum(each.size for each in entries) / 1e6:,.1f} MB, in {cache_folder()}")


@cache_app.command("clear")
def clear_cache() -> None:
    """Delete all of it. Saved models and runs do not depend on it."""
    from ouda_core.trunk.cache import cache_entries, cache_folder

    entries = cache_entries()
    for entry in entries:
        entry.remove()
    megabytes = sum(each.size for each in entries) / 1e6
    say(f"Removed {len(entries)} entries, {megabytes:,.1f} MB, from {cache_folder()}")
