"""The tables and streams of `benchmarks/harm`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

from looks import BATCH, DELAY, UNTEMPERED, Figures, looks, play, threshold
from ouda_core import Adapter
from table_streams import Stream, made_of, read
from tables import models

MOST_TARGETS, LONGEST = 4, 3600


def _wrapped(
    source: Stream, method: Any = "auto", *, with_torch: bool = False
) -> Iterator[tuple[str, Adapter]]:
    for name, model in models(source, with_torch=with_torch):
        yield name, Adapter.wrap(model, source=(source.rows, source.labels), method=method)


def streams(data: Path, out: Path) -> Iterator[Figures]:
    for file in sorted((data / "many-tables").glob("*.parquet")):
        source, spare, real = read(file, LONGEST)
        for model, adapter in _wrapped(source, UNTEMPERED, with_torch=True):
            # ATC gets held-out rows, which the adapter does not.
            atc = threshold(adapter.predict(spare.rows).numpy(), spare.labels)
            for each in (*made_of(spare, source), *real[:MOST_TARGETS]):
                about = {"data": file.stem, "model": model, "stream": each.name}
                yield from looks(play(adapter, each.rows), each.labels, atc, **about)
                if each.name in ("skewed", "real") and model == "boosting":
                    yield from looks(play(adapter, each.rows, each.labels), each.labels, **about)


def _with_an_intercept(chances: np.ndarray, labels: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Fitted again before each batch, on all the labels that have come."""
    odds, served = logit(chances.clip(1e-7, 1 - 1e-7)), chances.copy()
    for start in range(0, len(labels), BATCH):
        if len(set(labels[known := labelled[labelled + DELAY < start]])) == 2:
            intercept = brentq(lambda b, rows=known: (expit(odds[rows] + b) - labels[rows]).sum(), -30, 30)
            served[start : start + BATCH] = expit(odds[start : start + BATCH] + intercept)
    return served


def bank(data: Path, out: Path) -> Iterator[Figures]:
    """The fallback judges by log loss, as it should for a user who acts on the probabilities."""
    source, _, (real,) = read(data / "many-tables" / "bank.parquet", longest=None)
    for model, adapter in _wrapped(source):
        adapter.fallback_by = "log_loss"
        alone = adapter.predict(real.rows).double().numpy()[:, 1]
        for share in (0.05, 1.0):
            played = play(adapter, real.rows, real.labels, share)
            answers = {
                "alone": alone,
                "intercept": _with_an_intercept(alone, real.labels, played.labelled),
                "served": played.probabilities[:, 1],
            }
            yield {"model": model, "share": share} | {
                name: log_loss(real.labels, each) for name, each in answers.items()
            }


def left_out(data: Path, out: Path) -> Iterator[Figures]:
    """Up to four classes in turn, but never the most common one, are missing from the source."""
    for table in ("spoken-digits", "emg", "page-blocks"):
        source, spare, _ = read(data / "many-tables" / f"{table}.parquet")
        rows, labels = spare.rows[:1440], spare.labels[:1440]
        for missing in np.bincount(source.labels).argsort(kind="stable")[:-1][-4:]:
            kept = source.labels != missing
            lacking = Stream("", source.rows[kept], np.unique(source.labels[kept], return_inverse=True)[1])
            for model, adapter in _wrapped(lacking):
                own, played, other = adapter.predict(rows).numpy(), play(adapter, rows), labels == missing
                right = [
                    (each.argmax(1) == labels - (labels > missing))[~other]
                    for each in (own, played.probabilities)
                ]
                yield {
                    "data": table,
                    "model": model,
                    "unknown": roc_auc_score(other, played.unknown),
                    "confidence": roc_auc_score(other, -own.max(1)),
                    "gain": 100 * (right[1].mean() - right[0].mean()),
                }
