"""The default on tables, for a logistic regression, gradient boosting and a linear torch layer."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ouda_core import Adapter
from row import Row
from table_streams import MADE, STILL, Stream, in_time, made_of, read

HELD_OUT = ("adult", "kc1", "wine")
"""These had no part in choosing the method or its constants."""
VARIED = ("mammography", "page-blocks", "phoneme", "wine")
BATCH, WIDE, SOON, COSTLY = 36, 200, 200, 10


class Cell(NamedTuple):
    table: str
    model: str
    stream: str
    alone: float
    gain: float
    changed: int
    log_loss: float
    """What adapting adds to it."""
    alarm_at: float
    """The count of rows at the first alarm, or infinity."""


def models(source: Stream, *, with_torch: bool = True) -> Iterator[tuple[str, Any]]:
    wide = source.rows.shape[1] > WIDE
    steps = SimpleImputer(), StandardScaler(), LogisticRegression(C=0.05 if wide else 1, max_iter=500)
    yield "logistic", make_pipeline(*steps).fit(source.rows, source.labels)
    if not wide:
        boosting = HistGradientBoostingClassifier(max_iter=30, learning_rate=0.2, random_state=0)
        yield "boosting", boosting.fit(source.rows, source.labels)
    if with_torch and not np.isnan(source.rows).any():
        weight = torch.tensor(steps[2].coef_ / steps[1].scale_)
        bias = torch.tensor(steps[2].intercept_) - weight @ torch.tensor(steps[1].mean_)
        layer = torch.nn.Linear(*weight.T.shape)
        layer.load_state_dict({"weight": weight, "bias": bias})
        yield "torch", torch.nn.Sequential(layer).eval()


def played(table: str, model: str, adapter: Adapter, stream: Stream, batch: int = BATCH) -> Cell:
    adapter.reset()
    rows, answers, alarm_at = stream.rows.astype(np.float32) if model == "torch" else stream.rows, [], np.inf
    for start in range(0, len(rows), batch):
        answers.append(np.asarray(adapter.step(rows[start : start + batch])))
        if batch == BATCH and alarm_at == np.inf and adapter.health().alarm:
            alarm_at = start + batch
    both = np.stack([np.asarray(adapter.predict(rows, adapted=False)), np.concatenate(answers)])
    both, labels = both[:, stream.first :], stream.labels[stream.first :]
    alone, adapted = 100 * (both.argmax(2) == labels).mean(1)
    losses = -np.log(both[:, np.arange(len(labels)), labels].clip(1e-7)).mean(1)
    changed = np.count_nonzero(np.diff(both.argmax(2), axis=0))
    return Cell(table, model, stream.name, alone, adapted - alone, changed, losses[1] - losses[0], alarm_at)


def _losses(work: str, cells: list[Cell]) -> Iterator[Row]:
    for kind, limit in (("nothing to win", 1), ("with drift", 3)):
        if own := [each for each in cells if (each.stream in STILL) == (limit == 1)]:
            worst = min(own, key=lambda each: each.gain)
            found = f"the worst of {len(own)} streams {worst.gain:+.1f} ({', '.join(worst[:3])})"
            if not any(each.changed for each in own):
                found = f"no answer changes on {len(own)} streams"
            yield Row(f"{work}, {kind}", found, f"none loses over {limit}", worst.gain >= -limit)


def _summary(work: str, cells: list[Cell]) -> Iterator[Row]:
    yield from _losses(work, cells)
    clean = {each[:2]: each.alone for each in cells if each.stream == "same"}
    made = [(each, clean[each[:2]] - each.alone) for each in cells if each.stream in MADE]
    won = sum(each.gain for each, _ in made) / sum(cost for _, cost in made)
    yield Row(f"{work}, made drifts", f"{won:.0%} won back", "90%", won >= 0.9)
    real = [each for each in cells if each.stream == "real"]
    means = [
        np.mean([(each.gain, each.log_loss) for each in real if each[:2] == pair], 0)
        for pair in {each[:2] for each in real}
    ]
    gain, log_loss = np.mean(means, 0)
    yield Row(f"{work}, real targets", f"{gain:+.1f} on average", "+1.5", gain >= 1.5)
    most = max(abs(each.log_loss) for each in cells if each.stream in STILL)
    found = f"within {most:.3f} with nothing to win; {log_loss:+.2f} on real targets"
    yield Row(f"{work}, log loss", found, "within 0.02; no worse", most <= 0.02 and log_loss <= 0)
    false = sum(each.alarm_at < np.inf for each in cells if each.stream in STILL and each.stream != "spell")
    latest = max(each.alarm_at for each, cost in made if cost >= COSTLY)
    found = f"{false} false; on within {latest:.0f} rows of each made drift that costs {COSTLY} points"
    yield Row(f"{work}, the alarm", found, f"none; {SOON} rows", not false and latest <= SOON)


def rows(data: Path) -> Iterator[Row]:
    cells, slowest = list[Cell](), 0.0
    for file in sorted((data / "many-tables").glob("*.parquet")):
        source, spare, real = read(file)
        streams = [*made_of(spare, source), *real]
        for name, model in models(source):
            known, start = (
                source.rows.astype(np.float32) if name == "torch" else source.rows,
                time.process_time(),
            )
            adapter = Adapter.wrap(model, source=(known, source.labels))
            slowest = max(slowest, time.process_time() - start)
            cells += [played(file.stem, name, adapter, each) for each in streams]
    yield from _summary("twelve tables", cells)
    yield from _summary("the three held out", [each for each in cells if each.table in HELD_OUT])
    yield Row("`wrap` on a table", f"{slowest:.1f} s of processor time at most", "5 s", slowest <= 5)


def conditions(data: Path) -> Iterator[Row]:
    cells: dict[str, list[Cell]] = {}
    for table in VARIED:
        source, spare, real = read(data / "many-tables" / f"{table}.parquet")
        streams = made_of(spare, source)
        timed = [each for drifted in streams[-len(MADE) :] for each in in_time(streams[0], drifted)]
        few = np.sort(np.random.default_rng(0).permutation(len(source.labels))[:200])
        for name, model in models(source, with_torch=False):
            whole, small = (
                Adapter.wrap(model, source=(source.rows[each], source.labels[each]))
                for each in (slice(None), few)
            )
            for work, adapter, some, batch in (
                ("batches of 1", whole, streams + real, 1),
                ("batches of 500", whole, streams + real + timed, 500),
                ("200 source rows", small, streams + real, BATCH),
                ("a drift that starts, grows or ends", whole, timed, BATCH),
            ):
                cells.setdefault(work, []).extend(played(table, name, adapter, each, batch) for each in some)
    for work, own in cells.items():
        yield from _losses(f"four tables, {work}", own)


def drifting(data: Path) -> Iterator[Row]:
    from outside.streams import table

    targets: dict[str, tuple[str, Callable[[Cell], bool]]] = {
        "gas-1": ("+11", lambda cell: cell.gain >= 11),
        "gas-2": ("no loss over 1", lambda cell: cell.gain >= -1),
        "weather": ("no loss", lambda cell: cell.gain >= 0),
        "electricity": ("75", lambda cell: cell.alone + cell.gain >= 75),
    }
    for name, (target, is_met) in targets.items():
        source, stream = (
            Stream("real", each.inputs.astype(float), each.labels) for each in table(data, name)
        )
        order = np.random.default_rng(0).permutation(len(stream.labels))
        shuffled = replace(stream, rows=stream.rows[order], labels=stream.labels[order])
        adapters = {
            kind: Adapter.wrap(model, source=(source.rows, source.labels))
            for kind, model in models(source, with_torch=False)
        }
        for work, each in [(name, stream), (f"{name}, shuffled", shuffled)][: 1 + name.startswith("gas")]:
            cells = [played(name, kind, adapter, each) for kind, adapter in adapters.items()]
            found = "; ".join(
                f"{each.model} {each.alone:.1f} → {each.alone + each.gain:.1f}" for each in cells
            )
            yield Row(work, found, target, all(map(is_met, cells)))
