"""The job of `ouda replay`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ouda_core.config.reading import parse_override
from ouda_core.deploy.answers import Report as Tell
from ouda_core.deploy.commands import read_labels
from ouda_core.deploy.dataset_feed import DatasetFeed
from ouda_core.deploy.request import STANDARD_INPUT, Request
from ouda_core.experiments.report.content import Report
from ouda_core.replay.log import Log
from ouda_core.replay.page import replay_report
from ouda_core.replay.playing import Replay
from ouda_core.serving.pending import id_text
from ouda_core.support.errors import UserError


def replay(request: Request, methods: Sequence[str], tell: Tell) -> Report:
    settings = request.settings
    if settings.target == STANDARD_INPUT:
        raise UserError("a replay needs the whole log: name a file or a folder")
    if methods and settings.method is not None:
        raise UserError("method: give each method as `--method NAME`, or `--method '{name: NAME, …}'`")
    feed = DatasetFeed(request, scoring=settings.labels is None)
    for note in feed.notes:
        tell(f"Note: {note}")
    order, read = feed.order(), feed.read
    labels = np.full(len(read), -1) if read.labels is None else read.labels
    if settings.labels is not None:
        known = read_labels(request, feed, tell)
        names = [id_text(str(name)) for name in read.names or range(len(read))]
        labels = np.array([known.get(name, -1) for name in names])
        if strangers := len(known.keys() - set(names)):
            tell(f"Note: labels: {strangers:,} of {len(known):,} name no sample of the log.")
    elif read.labels is None:
        tell(
            "Note: The log has no labels. Name a table's column with `target.label=COLUMN`, or give --labels."
        )
    played = Replay(request.loader, [parse_override(f"method={each}")[1] for each in methods] or None)
    keys = read.keys and [id_text(read.keys[row]) for row in order]
    log = Log(lambda rows: played.network.take_read(feed.inputs_at(order[rows])), labels[order], keys)
    delay = settings.label_delay if "label_delay" in settings.model_fields_set else None
    judged = log.replayed(played, feed.stream.component.options.batch_size, delay)
    for note in judged.played.notes:
        tell(f"Note: {note}")
    target = (
        settings.target.get("path", settings.target.get("name"))
        if isinstance(settings.target, dict)
        else settings.target
    )
    return replay_report(f"Replay of {Path(str(target)).name}", judged)
