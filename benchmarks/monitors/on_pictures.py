"""CIFAR-10 under corruptions, with and without batch norm; and PACS."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from looks import BATCH, UNTEMPERED, Figures, looks, play, threshold
from ouda_core import Adapter
from ouda_core.serving.monitors.changes import Changes
from ouda_core.serving.monitors.drift import Drift
from outside import networks, streams
from outside.streams import CORRUPTIONS, corrupted

SOURCE_SAMPLES, KNOWN, OTHERS = 1000, 504, 216


def _wrapped(trained: networks.Trained, method: Any = "auto") -> Adapter:
    rows = np.random.default_rng(0).permutation(len(trained.labels))[:SOURCE_SAMPLES]
    source = trained.images[rows], trained.labels[rows]
    return Adapter.wrap(trained.module, source=source, preprocessing=trained.preprocessing, method=method)


def _networks(data: Path) -> dict[str, networks.Trained]:
    return {"ResNet-20": networks.cifar_resnet(data, 20), "layer norm": networks.cifar_layer_norm(data)}


def cifar(model: str, data: Path, out: Path) -> Iterator[Figures]:
    """Clean pictures and the corruptions that had no part in choosing the constants, or for the slower
    network half of them. Every second stream is also played sorted, and one with late labels."""
    adapter = _wrapped(_networks(data)[model])
    for number, corruption in enumerate((None, *CORRUPTIONS[1 :: 2 if model == "ResNet-20" else 4])):
        for order in ("shuffled", "sorted")[: 1 + number % 2]:
            stream = streams.cifar(data, out, corruption, order, np.random.default_rng(number))
            about = {"data": corruption or "clean", "model": model, "stream": order}
            yield from looks(play(adapter, stream.inputs), stream.labels, **about)
            if number == 2:
                yield from looks(play(adapter, stream.inputs, stream.labels), stream.labels, **about)


def styles(data: Path, out: Path) -> Iterator[Figures]:
    """The head was fitted on all the photos, so ATC too has only those."""
    adapter = _wrapped(trained := networks.pacs_resnet(data), UNTEMPERED)
    atc = threshold(adapter.predict(trained.images).numpy(), trained.labels)
    for style in ("cartoon", "art_painting"):
        for order in ("shuffled", "sorted"):
            stream = streams.in_order(*networks.pacs_style(data, style), order, np.random.default_rng(0))
            yield from looks(
                play(adapter, stream.inputs), stream.labels, atc, data=style, model="", stream=order
            )


def strangers(data: Path, out: Path) -> Iterator[Figures]:
    """Three pictures in ten are of other classes, under three corruptions."""
    others = np.load(data / "cifar10" / "other-classes.npz")["x"]
    for model, trained in _networks(data).items():
        adapter = _wrapped(trained)
        for corruption in CORRUPTIONS[1::6]:
            known = streams.cifar(data, out, corruption, "shuffled", random := np.random.default_rng(0))
            is_other = random.permutation(KNOWN + OTHERS) < OTHERS
            pictures, labels = np.empty((len(is_other), 32, 32, 3), np.uint8), known.labels[:KNOWN]
            pictures[is_other] = corrupted(random.permutation(others)[:OTHERS], corruption, out)
            pictures[~is_other] = known.inputs[:KNOWN]
            mixed, alone = play(adapter, pictures), play(adapter, known.inputs[:KNOWN])
            right = [
                each.argmax(1) == labels for each in (alone.probabilities, mixed.probabilities[~is_other])
            ]
            yield {
                "model": model,
                "gain": 100 * (right[1].mean() - right[0].mean()),
                "unknown": roc_auc_score(is_other, mixed.unknown),
                "energy": roc_auc_score(is_other, -trained.outputs(pictures).logsumexp(1)),
            }


def cost(data: Path, out: Path) -> Iterator[Figures]:
    """Processor time inside the monitors, as a share of all that the steps take."""
    adapter, spent = _wrapped(networks.cifar_resnet(data, 20)), dict[str, float]()

    def timed(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            start, result = time.process_time(), call(*arguments)
            spent[name] = spent.get(name, 0) + time.process_time() - start
            return result

        return run

    for monitor in adapter._session._monitors.values():
        kind = {Drift: "drift", Changes: "changed"}.get(type(monitor), "estimates")
        monitor.meet, monitor.see = timed(kind, monitor.meet), timed(kind, monitor.see)
    for corruption in (None, CORRUPTIONS[0]):
        pictures = streams.cifar(data, out, corruption, "shuffled", np.random.default_rng(0)).inputs
        for size, count in ((BATCH, 720), (1, 240)):
            adapter.reset()
            spent.clear()
            for start in range(0, count, size):
                timed("step", adapter.step)(pictures[start : start + size])
            step = spent.pop("step")
            yield {"data": corruption or "clean", "size": size} | {
                name: 100 * each / step for name, each in spent.items()
            }
