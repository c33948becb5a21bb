"""The work of `Adapter.replay`."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import polars

from ouda_core.config.document import Document
from ouda_core.experiments.report.writing import PAGE, write_report
from ouda_core.fitting.wrapping import label_positions, positions_of
from ouda_core.inputs.frames import is_sparse
from ouda_core.inputs.held import count_of, plain_labels, rows_of
from ouda_core.replay.log import Log
from ouda_core.replay.page import replay_report
from ouda_core.replay.playing import Replay
from ouda_core.saving.loading import Loader, LoadSettings
from ouda_core.saving.model_file import read_model, save_model
from ouda_core.serving.pending import id_texts
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.files import claim
from ouda_core.support.turns import exclusive, standstill


def replay_in_memory(
    session: Session,
    log: tuple[Any, Any, Any],
    methods: Sequence[Any] | None,
    *,
    batch_size: int,
    label_delay: int | None,
    source: Any,
    plugins: Sequence[Path],
    out: Path | None,
    overwrite: bool,
) -> tuple[polars.DataFrame, list[str]]:
    """The table and the notices. `log` is the samples, labels and keys, and `session` a fork to spend."""
    for name, value, least in (("batch_size", batch_size, 1), ("label_delay", label_delay or 0, 0)):
        if not isinstance(value, Integral) or value < least:
            raise UserError(f"{name}: it must be a whole number, {least} or more, not {value!r}")
    if out:
        claim(out / PAGE, overwrite=overwrite, way_out="give `overwrite=True`")
    loader = _loader(session, source, plugins)
    with exclusive():
        replay = Replay(loader, methods)
    judged = _log(session, *log).replayed(replay, batch_size, label_delay)
    report = replay_report("Replay", judged)
    if out:
        write_report(report, out)
    table = polars.DataFrame([asdict(row) for row in judged.rows])
    return table.cast({polars.Null: polars.Float64}), [*judged.played.notes, *report.summary]


def _log(session: Session, X: Any, y: Any, keys: Any) -> Log:
    if not (count := count_of(X := X.tocsr() if is_sparse(X) else X)):
        raise UserError(f"X: give the log's samples, as `step` takes a batch, not {X!r:.60}")
    labels, keys = np.full(count, -1), None if keys is None else id_texts(keys, "keys")
    written = [None] * count if y is None else plain_labels(y, "y")
    for what, given in (("y", written), ("keys", keys)):
        if given is not None and len(given) != count:
            raise UserError(f"{what}: each sample needs one, but {count:,} samples came with {len(given):,}")
    known = [row for row, label in enumerate(written) if label is not None]
    positions = label_positions(session.engine)
    labels[known] = positions_of([written[row] for row in known], len(known), positions, "y").numpy()
    return Log(lambda rows: session.engine.prepare(rows_of(X, rows)), labels, keys)


def _loader(session: Session, source: Any, plugins: Sequence[Path]) -> Loader:
    """For the model as it was fitted, as if from its file."""
    with session.engine.turn(), tempfile.TemporaryDirectory() as folder:
        session.reset()
        save_model(session, file := Path(folder, "model.ouda"))
        saved = read_model(file)
    runtime = session.engine.runtime.model_dump(include={"device", "precision", "compile"})
    named, batches = (source, None) if isinstance(source, str | Path | Mapping) else (None, source)
    settings = LoadSettings(**runtime, plugins=list(plugins), source=named)
    with standstill():
        module = session.engine.network.own_model()
    # Any code that the file names has run already.
    return Loader(saved, Document.of({}), settings, allow_code=True, module=module, batches=batches)
