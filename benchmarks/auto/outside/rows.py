"""Which model meets which streams, and by which methods."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ouda_core import Adapter
from outside import networks, streams
from outside.streams import CORRUPTIONS, Stream

SOURCE_SAMPLES = 1000
RECOVERY = 300
TABLES = ("gas-1", "gas-2", "weather", "electricity")
ESTIMATORS: dict[str, Callable[[int], Any]] = {
    "logistic": lambda _: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
}
"""What a user would have fitted on a table's source, from a seed."""

BASELINES: dict[str, Any] = {"bn": "bn", "tent": "tent"}
MIXED = {"mixed": "mixed"}
# Running batch statistics at their best: every layer, matched to the source's samples. Matched to the stored
# statistics, as `bn` is, they gain much less.
RUNNING = {"running": {"memories": [{"name": "moments", "mixed": True}], "source_free": True}}
_PROTOTYPES = {"name": "prototypes", "head": "correct", "rehearse": True}
PARTS = {
    "no moments": {"name": "auto", "memories": [_PROTOTYPES]},
    "no prototypes": {"name": "auto", "memories": ["moments"]},
    "video": "video",
    "every layer": {"name": "auto", "memories": {"moments": {"depth": 1}}},
    "no margin": {"name": "auto", "memories": {"moments": {"margin": 0}}},
    "no trust": {"name": "auto", "memories": {"moments": {"trust": 0}}},
}


@dataclass(frozen=True)
class Row:
    adapter: Callable[[Any, int], Adapter]
    """From a method and a seed."""
    streams: Callable[[np.random.Generator], list[Stream]]
    """Each meets the model as it was fitted."""
    others: dict[str, Any] = field(default_factory=dict)
    parts: tuple[str, ...] = ()
    """Changes to `auto` from `PARTS`, which run on the first seed alone."""
    batch_size: int = 36
    network: str | None = None
    """Names a source model that is the same under every seed."""


def _wrapped(trained: Callable[[], networks.Trained], has_source: bool, method: Any, seed: int) -> Adapter:
    network, source = trained(), None
    if has_source and method not in ("source-only", *BASELINES.values()):
        rows = np.random.default_rng(seed).permutation(len(network.labels))[:SOURCE_SAMPLES]
        source = [(network.images[some], network.labels[some]) for some in np.array_split(rows, 20)]
    return Adapter.wrap(
        network.module, source=source, preprocessing=network.preprocessing, method=method, seed=seed
    )


def _fitted(data: Path, made: Path, name: str, method: Any, seed: int) -> Adapter:
    source = streams.table(data, name)[0]
    np.savez(made / f"{name}.npz", x=source.inputs, y=source.labels)
    return Adapter.fit({"source": str(made / f"{name}.npz"), "method": method, "seed": seed})


@cache
def _estimator(data: Path, name: str, kind: str, seed: int) -> Any:
    source = streams.table(data, name)[0]
    return ESTIMATORS[kind](seed).fit(source.inputs, source.labels)


def _wrapped_estimator(data: Path, name: str, kind: str, method: Any, seed: int) -> Adapter:
    source, estimator = streams.table(data, name)[0], _estimator(data, name, kind, seed)
    return Adapter.wrap(estimator, source=(source.inputs, source.labels), method=method, seed=seed)


def _cifar_rows(data: Path, made: Path, depth: int) -> dict[str, Row]:
    def each(order: str, corruptions: tuple[str | None, ...], random: np.random.Generator) -> list[Stream]:
        return [streams.cifar(data, made, corruption, order, random) for corruption in corruptions]

    def in_turn(random: np.random.Generator) -> list[Stream]:
        parts = each("shuffled", (*CORRUPTIONS, None), random)
        inputs, labels = (
            np.concatenate([getattr(part, key) for part in parts]) for key in ("inputs", "labels")
        )
        clean = len(labels) - len(parts[-1].labels)
        return [Stream(inputs, labels, {"": slice(clean), "clean again": slice(clean + RECOVERY, None)})]

    network = partial(networks.cifar_resnet, data, depth)
    seen, unseen = partial(_wrapped, network, True), partial(_wrapped, network, False)
    shuffled = partial(each, "shuffled", CORRUPTIONS)
    rows = {
        "shuffled": Row(
            seen,
            shuffled,
            RUNNING | BASELINES | MIXED,
            ("no moments", "no prototypes", "every layer"),
        ),
        "no-source": Row(unseen, shuffled, MIXED),
        "singly": Row(seen, shuffled, BASELINES, batch_size=1),
        "sorted": Row(
            seen, partial(each, "sorted", CORRUPTIONS), BASELINES, ("no moments", "video", "every layer")
        ),
        "lopsided": Row(
            seen, partial(each, "lopsided", CORRUPTIONS), BASELINES, ("no moments", "no margin", "no trust")
        ),
        "continual": Row(seen, in_turn, BASELINES),
    }
    for order in ("shuffled", "sorted", "lopsided"):
        clean = partial(each, order, (None,) * (3 if order == "lopsided" else 1))
        rows[f"clean-{order}"] = Row(seen, clean, BASELINES, ("no margin",))
        rows[f"clean-{order}-no-source"] = Row(unseen, clean)
    return {f"resnet{depth}-{name}": replace(row, network=f"resnet{depth}") for name, row in rows.items()}


def all_rows(data: Path, made: Path) -> dict[str, Row]:
    def style(name: str, order: str, random: np.random.Generator) -> list[Stream]:
        return [streams.in_order(*networks.pacs_style(data, name), order, random)]

    def table(name: str, order: str | None, random: np.random.Generator) -> list[Stream]:
        stream = streams.table(data, name)[1]
        return [streams.in_order(stream.inputs, stream.labels, order, random) if order else stream]

    rows = _cifar_rows(data, made, 20)
    rows |= {name: replace(row, parts=()) for name, row in _cifar_rows(data, made, 32).items()}
    pacs = partial(_wrapped, partial(networks.pacs_resnet, data), True)
    for name in ("cartoon", "art_painting"):
        rows[f"{name}-shuffled"] = Row(
            pacs, partial(style, name, "shuffled"), RUNNING | BASELINES | MIXED, network="pacs"
        )
        rows[f"{name}-sorted"] = Row(pacs, partial(style, name, "sorted"), BASELINES, network="pacs")
    for name in TABLES:
        fitted = partial(_fitted, data, made, name)
        rows[name] = Row(fitted, partial(table, name, None), BASELINES | MIXED, ("no margin",))
        rows[f"{name}-shuffled"] = Row(fitted, partial(table, name, "shuffled"), {"bn": "bn"} | MIXED)
        for kind in ESTIMATORS:
            rows[f"{name}-{kind}"] = Row(partial(_wrapped_estimator, data, name, kind), rows[name].streams)
    return rows
