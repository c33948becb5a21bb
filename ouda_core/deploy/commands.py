"""The two jobs. Both write their answers as they go, and hold one batch at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ouda_core.config.document import name_of
from ouda_core.deploy.adaptation import Adaptation
from ouda_core.deploy.ahead import received
from ouda_core.deploy.answers import Answers, Report
from ouda_core.deploy.by_key import ByKey
from ouda_core.deploy.cluster import on_cluster
from ouda_core.deploy.dataset_feed import DatasetFeed
from ouda_core.deploy.feed import Feed, Position
from ouda_core.deploy.late_labels import LabelFile
from ouda_core.deploy.piped_feed import PipedFeed
from ouda_core.deploy.request import STANDARD_INPUT, Request
from ouda_core.jobs.checkpoints import require_same, sole_writer, sole_writer_of
from ouda_core.jobs.driver import Driver
from ouda_core.jobs.folder import folder_beside
from ouda_core.jobs.journal import Journal
from ouda_core.jobs.snapshots import Snapshots
from ouda_core.keyed.file import unloaded
from ouda_core.keyed.session import KeyedSession
from ouda_core.keyed.shelf import Shelf
from ouda_core.saving.model_file import MODEL_FILE, ModelFile
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.files import FOREIGN_MODELS, FOREIGN_TABLES, claim, refuse_suffix
from ouda_core.support.hashing import file_digest, fingerprint
from ouda_core.support.progress import tracked


def predict(request: Request, out: Path, report: Report, *, probabilities: bool, overwrite: bool) -> Answers:
    if any(getattr(request.settings, key) is not None for key in ("method", "source", "labels")):
        raise UserError(
            "`ouda predict` adapts nothing: `method`, `source` and `labels` belong to `ouda adapt`"
        )
    _protect_inputs(request, out)
    refuse_suffix(out, FOREIGN_TABLES, "a CSV file")
    claim(out, overwrite=overwrite)
    feed = _open_feed(request, report, scoring=True)
    session = _open_session(request, report)
    engine = session.engine
    answers = Answers(engine.blueprint.classes, probabilities)
    with sole_writer_of(out):
        claim(out, overwrite=overwrite)  # Another job may have written it while this one was loading.
        with Journal(out, header=answers.header()) as journal:
            for batch in tracked(feed.batches(Position(), engine.network), "Predicting", feed.steps):
                answers.note_skips(batch, report)
                if batch.names:
                    arrival = engine.receive(batch.inputs)
                    journal.write(answers.record(batch, session.answer(arrival), arrival.source_classes()))
    return answers


def adapt(
    request: Request,
    out: Path,
    report: Report,
    *,
    save: Path | None,
    probabilities: bool,
    unknown: bool,
    resume: bool,
    overwrite: bool,
    cluster: str | None = None,
) -> tuple[Adaptation | ByKey, Path]:
    """Return the finished job, and the file that holds the adapted model."""
    _check_keyed(request, cluster)
    snapshots = Snapshots(folder_beside(out), request.settings.keep_snapshots)
    _protect_inputs(request, out)
    _check_outputs(request, out, save, snapshots, resume=resume, overwrite=overwrite)
    feed = _open_feed(request, report, scoring=False)
    labels = read_labels(request, feed, report)
    identity = _identity(request, feed, probabilities, labels) | {"unknown": unknown}
    found = snapshots.files()
    saved = snapshots.newest_whole() if resume and found else None
    granted = save and str(save.resolve())
    if saved:
        require_same({"unknown": False, "by": None} | saved.extra[0].get("identity", {}), identity)
    if save:
        # What the job was once allowed to write, it may write when it resumes.
        claim(save, overwrite=overwrite or (saved is not None and saved.extra[0].get("save") == granted))
    shelf = Shelf(request.shelf.limit) if saved else request.shelf
    saved = saved and unloaded(saved, shelf)
    session = _open_session(request, report, saved)
    engine = session.engine
    engine.require_source()
    if unknown and not session.unknown.fitted:
        raise UserError(
            "--unknown: the model has too little of its source to tell such samples. Give --source"
        )
    progress, counts = saved.extra if saved else ({}, {})
    progress |= {"identity": identity, "save": granted}
    answers = Answers(engine.blueprint.classes, probabilities, counts, unknown=unknown)
    driver = Driver(session, request.loader.resolver.registry.observers, snapshots.folder)
    shared = driver, out, progress, answers, snapshots, report
    with ExitStack() as held:
        job: Adaptation | ByKey
        if request.by is None:
            job = Adaptation(*shared, request.settings, labels, named=feed.names is not None)
            if not saved:
                job.tell(job.labels.start(feed.names))
        else:
            session.fallback.judge_by(request.settings.fallback_by or session.fallback.measure)
            keyed = KeyedSession(session, with_source=True, with_unknown=unknown)
            workers = None if cluster is None else held.enter_context(on_cluster(cluster, keyed))
            job = ByKey(*shared, request, keyed, shelf, feed.stream.component.options.batch_size, workers)
        held.enter_context(sole_writer(snapshots.folder))
        held.enter_context(sole_writer_of(out))
        if snapshots.files() != found:
            raise UserError(f"another run has just written to {snapshots.folder}")
        claim(out, overwrite=overwrite or bool(found))
        if saved:
            for file in found[found.index(saved.path) + 1 :]:
                report(f"Note: {file} is damaged, so it is removed, and the older {saved.path.name} is used.")
                file.unlink()
        else:
            # Only now, so that a job which cannot start leaves an earlier one whole.
            for file in found:
                file.unlink()
            if out.exists():
                out.write_bytes(b"")  # Emptied, it keeps its permissions.
            job.save()
        batches = feed.batches(job.position, engine.network)
        items: Iterator[Any] = received(engine, batches) if request.by is None else batches
        job.follow(items, feed.steps, request.settings.checkpoint_seconds)
        if save:
            job.save_model(save)
        notes = [*feed.notes, *request.loader.notes]
        driver.finish(driver.result(stream=feed.stream.name, samples=answers.total("answers"), notes=notes))
        return job, save or snapshots.files()[-1]


def _check_keyed(request: Request, cluster: str | None) -> None:
    settings = request.settings
    if request.by is None:
        if cluster is not None:
            raise UserError("--cluster shares out keys, as one stream's steps follow each other: add --by")
    elif settings.target == STANDARD_INPUT:
        raise UserError("--by names a column, so the input must be a table")
    elif settings.labels is not None or settings.max_pending:
        raise UserError(
            "--by takes no late labels: score its answers with `ouda score`, or use `Fleet.learn`"
        )


def _open_feed(request: Request, report: Report, *, scoring: bool) -> Feed:
    target = request.settings.target
    if name_of(target) == STANDARD_INPUT and target != STANDARD_INPUT:
        raise UserError("target: standard input takes no options; for damaged images, add --skip-unreadable")
    feed = (
        PipedFeed(request)
        if target == STANDARD_INPUT
        else DatasetFeed(request, scoring=scoring, blocks=request.by is not None)
    )
    for note in feed.notes:
        report(f"Note: {note}")
    return feed


def read_labels(request: Request, feed: Feed, report: Report) -> dict[str, int]:
    settings, loader = request.settings, request.loader
    if settings.labels is None:
        return {}
    file = LabelFile.read(loader.resolver, settings.labels, loader.blueprint.reading)
    file = file.of_input(feed.names, feed.samples)
    for note in file.notes:
        report(f"Note: labels: {note}")
    return file.positions(loader.blueprint.classes, skip_unknown=settings.unknown_classes == "skip")


def _open_session(request: Request, report: Report, checkpoint: ModelFile | None = None) -> Session:
    session = request.loader.session(checkpoint)
    for note in (*request.loader.notes, *session.engine.notes, *session.notes):
        report(f"Note: {note}")
    return session


def _identity(request: Request, feed: Feed, probabilities: bool, labels: dict[str, int]) -> dict[str, Any]:
    """What decides the answers, beside the input."""
    return {
        "method": request.loader.blueprint.method.as_config(),
        "stream": feed.stream.as_config(),
        "seed": request.settings.seed,
        "probabilities": probabilities,
        "by": request.by,
        **{key: request.by and getattr(request.settings, key) for key in ("block_size", "partitions")},
        "precision": request.settings.precision,
        "compile": request.settings.compile,
        "label_delay": request.settings.label_delay,
        "max_pending": request.settings.max_pending,
        "fallback_by": request.settings.fallback_by,
        "data": {
            "model": file_digest(request.loader.saved.path),
            "labels": fingerprint(list(labels.items())),
        },
    }


def _protect_inputs(request: Request, out: Path) -> None:
    """A slip that not even --overwrite should carry out."""
    read = [request.loader.saved.path]
    for value in (request.settings.target, request.settings.source, request.settings.labels):
        read.append(Path(str(value.get("path", name_of(value)) if isinstance(value, dict) else value)))
        if isinstance(value, dict) and value.get("labels"):
            read.append(Path(str(value["labels"])))
    if any(os.path.realpath(os.path.expanduser(each)) == os.path.realpath(out) for each in read):  # noqa: PTH111
        raise UserError(f"{out} is what the command reads: write to another file")


def _check_outputs(
    request: Request, out: Path, save: Path | None, snapshots: Snapshots, *, resume: bool, overwrite: bool
) -> None:
    refuse_suffix(out, FOREIGN_TABLES, "a CSV file")
    if save:
        refuse_suffix(save, FOREIGN_MODELS, MODEL_FILE)
    if resume and overwrite:
        raise UserError("choose one of --resume and --overwrite")
    if save and save.resolve() == out.resolve():
        raise UserError("--out and --save must be different files")
    if save and save.resolve() != request.loader.saved.path.resolve():
        _protect_inputs(request, save)
    if request.loader.saved.path.resolve().parent == snapshots.folder.resolve():
        raise UserError(
            f"the model is a snapshot of {out}, which this job would replace: choose another --out"
        )
    started = bool(snapshots.files())
    if started and not (resume or overwrite):
        raise UserError(f"{snapshots.folder} holds an earlier job: add --resume or --overwrite")
    claim(out, overwrite=overwrite or started, way_out="add --overwrite, since it has no job to resume")
