"""A table's source, and the streams that are made of a third that no model has seen."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_selection import f_classif

LENGTH, LONGEST, COMMON, RUN, FEW_VALUES = 1440, 7200, 0.85, 40, 12
STILL = ("same", "skewed", "runs", "high", "segment", "spell")
"""Nothing is to be won on these: the model is as right about them as it can be."""
MADE = ("column", "gains")


@dataclass(frozen=True)
class Stream:
    name: str
    rows: np.ndarray
    labels: np.ndarray
    first: int = 0
    """The first row that is scored."""


def read(file: Path, longest: int | None = LONGEST) -> tuple[Stream, Stream, list[Stream]]:
    """The rows to fit on, those held out, and the real targets. Text becomes columns of 0 and 1."""
    frame = pl.read_parquet(file)
    part, labels = frame["part"].to_numpy(), np.unique(frame["label"].to_numpy(), return_inverse=True)[1]
    frame = frame.select(pl.exclude("part", "label", "^__index.*$"))
    text = [name for name, kind in frame.schema.items() if not kind.is_numeric()]
    rows = (frame.to_dummies(text) if text else frame).to_numpy().astype(float)
    known = np.flatnonzero(part == "source")
    held = np.random.default_rng(0).permutation(known)[: len(known) // 3]
    parts = [np.setdiff1d(known, held), held]
    parts += [np.flatnonzero(part == name)[:longest] for name in sorted(set(part) - {"source"})]
    source, spare, *real = (Stream("real", rows[each], labels[each]) for each in parts)
    return source, spare, real


def made_of(spare: Stream, source: Stream) -> list[Stream]:
    random, count = np.random.default_rng(0), len(spare.labels)
    measured = np.flatnonzero([len(np.unique(each)) > FEW_VALUES for each in source.rows.T])
    medians = np.nanmedian(source.rows[:, measured], 0)
    known, held = (np.where(np.isnan(x := each.rows[:, measured]), medians, x) for each in (source, spare))
    best = f_classif(known, source.labels)[0].argmax()
    ranks = held.argsort(0).argsort(0) / count - 0.5
    along = np.linalg.svd(ranks, full_matrices=False)[0][:, 0]

    def mostly(chosen: np.ndarray) -> np.ndarray:
        return random.choice(
            count, LENGTH, p=np.where(chosen, COMMON / chosen.sum(), (1 - COMMON) / (~chosen).sum())
        )

    runs = random.choice(spare.labels, LENGTH // RUN)
    drawn = {
        "same": np.arange(LENGTH) % count,
        "skewed": mostly(spare.labels == np.bincount(spare.labels).argsort()[-2]),
        "runs": np.concatenate([random.choice(np.flatnonzero(spare.labels == each), RUN) for each in runs]),
        "high": mostly(ranks[:, best] > 1 / 6),
        "segment": mostly(along < np.quantile(along, 1 / 3)),
    }
    streams = [Stream(name, spare.rows[each], spare.labels[each]) for name, each in drawn.items()]
    spell, column, gains = (
        replace(streams[0], name=name, rows=streams[0].rows.copy()) for name in ("spell", *MADE)
    )
    spell.rows[360:432, measured[best]] = -999
    column.rows[:, measured[best]] += 2 * known[:, best].std()
    gains.rows[:, measured] *= 2 ** random.uniform(-1, 1, len(measured))
    return [*streams, replace(spell, first=432), column, gains]


def in_time(same: Stream, drifted: Stream) -> list[Stream]:
    """The drift starts in mid-stream, grows slowly, or ends. Once it has ended, nothing is to be won."""
    late, growing = np.arange(LENGTH) >= LENGTH // 2, np.linspace(0, 1, LENGTH)
    starts, grows, ends = (
        replace(drifted, rows=np.where(share == 0, same.rows, same.rows + share * (drifted.rows - same.rows)))
        for share in (late[:, None], growing[:, None], ~late[:, None])
    )
    return [starts, grows, replace(ends, name="same", first=LENGTH // 2)]
