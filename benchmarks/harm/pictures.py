"""Pictures, on networks with and without batch norm, and on one that cannot be opened."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from ouda_core import Adapter
from outside import networks, streams
from outside.streams import CORRUPTIONS, PHOTO_CORRUPTIONS, Stream, in_order
from playing import BATCH, ORDERS, Played, light, play, seeded, still, summary, unharmed, wrapped
from row import Row

MADE = Path("runs/streams")
"""Corrupted pictures are kept here."""
CLOSED, LAYER_NORM, VIT = "ResNet-20 as a function", "the layer-norm network", "ViT-tiny"
# For each order, the least gain or, as a text, the least accuracy. Those are from the second release
# (94069cc): a point above it when shuffled, 4 below it with `runs` when sorted, and else half a point below.
TARGETS = {
    LAYER_NORM: {"shuffled": 17, "sorted": 8},
    CLOSED: {"shuffled": 12},
    "ResNet-20": {"shuffled": "71.5", "sorted": "68.0", "lopsided": "59.4"},
    "ResNet-32": {"shuffled": "72.8", "sorted": "67.6"},
    VIT: {"shuffled": 7, "sorted": 3},
}
MOST_LOSS = 2
STYLES = ("cartoon", "line drawings", "art_painting")
# Of what batch statistics gain on a new style.
SHARE_OF_STYLE = 0.75


def _trained(data: Path, name: str) -> networks.Trained:
    if name.startswith("ResNet"):
        return networks.cifar_resnet(data, int(name[7:9]))
    return networks.vit_tiny(data) if name == VIT else networks.cifar_layer_norm(data)


@cache
def _adapter(data: Path, name: str, *, source: bool = True) -> Adapter:
    return wrapped(_trained(data, name), closed=name == CLOSED, source=source)


def _corrupted(data: Path, name: str, order: str) -> Iterator[Stream]:
    MADE.mkdir(parents=True, exist_ok=True)
    draw, kinds = (streams.imagenet, PHOTO_CORRUPTIONS) if name == VIT else (streams.cifar, CORRUPTIONS)
    random = seeded()
    return (draw(data, MADE, each, order, random) for each in kinds)


def _gains(played: list[Played]) -> np.ndarray:
    return np.array([each.served - each.alone for each in played])


def _gaining(data: Path, name: str) -> Iterator[Row]:
    for order, least in TARGETS[name].items():
        played = [play(_adapter(data, name), each, name[:9]) for each in _corrupted(data, name, order)]
        reached = (
            np.mean([each.served for each in played]) if isinstance(least, str) else _gains(played).mean()
        )
        target, met = (least if isinstance(least, str) else f"+{least}"), reached >= float(least)
        if order != "lopsided":
            target, met = f"{target}; no loss over {MOST_LOSS}", met and _gains(played).min() >= -MOST_LOSS
        yield Row(f"{name}, {len(played)} corruptions, {order}", summary(played), target, bool(met))


def corrupted(data: Path) -> Iterator[Row]:
    for name in (each for each in TARGETS if each != VIT):
        yield from _gaining(data, name)


def transformer(data: Path) -> Iterator[Row]:
    yield from _gaining(data, VIT)


def speed(data: Path) -> Iterator[Row]:
    module = networks.vit_tiny(data)
    adapter = wrapped(replace(module, images=module.images[:200], labels=module.labels[:200]))
    clean, noisy = (
        streams.imagenet(data, MADE, each, "shuffled", seeded()) for each in (None, "gaussian_noise")
    )
    for work, stream, most in (("idle", clean, 1.15), ("correcting", noisy, 1.6)):
        adapter.reset()
        seconds = np.zeros(2)
        for batch in module.prepared(stream.inputs[: 10 * BATCH]).contiguous().split(BATCH):
            for side, answer in enumerate((adapter.step, torch.no_grad()(module.module))):
                start = time.process_time()
                answer(batch)
                seconds[side] += time.process_time() - start
        ratio = seconds[0] / seconds[1]
        yield Row(
            f"{VIT}, ten steps against forward passes, {work}", f"{ratio:.2f}×", f"{most}×", ratio <= most
        )


def clean(data: Path) -> Iterator[Row]:
    test = dict(np.load(data / "cifar10" / "test.npz"))
    for name in ("ResNet-20", "ResNet-32", LAYER_NORM, CLOSED):
        for source in (True, False)[: 1 + (name != CLOSED)]:
            plain = still(test["x"], test["y"], light(test["x"]))
            played = [play(_adapter(data, name, source=source), each, name[:9]) for each in plain]
            yield _clean(name, played, source=source)

    images, labels = streams.imagenette(data)
    kept, labels = np.unique(labels, return_inverse=True)
    vit = replace(networks.vit_tiny(data), images=images[::2], labels=labels[::2])
    for source in (True, False):
        adapter = wrapped(vit, source=source, classes={int(each): str(each) for each in kept})
        plain = still(images[1::2], labels[1::2], light(images[1::2]))
        yield _clean(VIT, [play(adapter, each, "ten classes") for each in plain], source=source)


def _clean(name: str, played: list[Played], *, source: bool) -> Row:
    if source:
        return unharmed(f"{name}, clean", played)
    return Row(f"{name}, clean, no source", summary(played), "no loss over 1", _gains(played).min() >= -1)


def sourceless(data: Path) -> Iterator[Row]:
    for name in (LAYER_NORM, VIT):
        some = (Stream(each.inputs[:108], each.labels[:108]) for each in _corrupted(data, name, "shuffled"))
        played = [play(_adapter(data, name, source=False), each, name[:9]) for each in some]
        met = _gains(played).min() >= -1
        yield Row(f"{name}, 108 of each corruption, no source", summary(played), "no loss over 1", met)


def _style(data: Path, style: str, order: str = "shuffled") -> Stream:
    if style != "line drawings":
        return in_order(*networks.pacs_style(data, style), order, seeded())
    photos = in_order(*networks.pacs_style(data, "photo"), order, seeded())
    return Stream(streams.line_drawings(photos.inputs[:504]), photos.labels[:504])


def styles(data: Path) -> Iterator[Row]:
    trained = networks.pacs_resnet(data)
    adapter, statistics = wrapped(trained), wrapped(trained, source=False, method="bn")
    for style in STYLES:
        ours, theirs = (play(each, _style(data, style), "pacs") for each in (adapter, statistics))
        measured = f"{summary([ours])}; batch statistics {theirs.served:.1f}"
        met = _gains([ours])[0] >= SHARE_OF_STYLE * _gains([theirs])[0]
        yield Row(f"ResNet-18, PACS {style}, shuffled", measured, f"{SHARE_OF_STYLE:.0%} of their gain", met)
    for style, least in (("cartoon", 45.1), ("art_painting", 68.3)):
        played = play(adapter, _style(data, style, ORDERS[1]), "pacs")
        yield Row(f"ResNet-18, PACS {style}, sorted", summary([played]), str(least), played.served >= least)


def _sturdy(data: Path, name: str, trained: networks.Trained) -> Iterator[Row]:
    """A network that copes with much by itself has more to lose than to win."""
    adapter = wrapped(trained)
    for style, order in (*((each, ORDERS[0]) for each in STYLES), (STYLES[0], ORDERS[1])):
        played = [play(adapter, _style(data, style, order), name)]
        met = _gains(played)[0] >= -MOST_LOSS
        yield Row(f"{name}, PACS {style}, {order}", summary(played), f"no loss over {MOST_LOSS}", met)


def dino(data: Path) -> Iterator[Row]:
    yield from _sturdy(data, "DINOv2-small", networks.pacs_dino(data))


def held_out(data: Path) -> Iterator[Row]:
    """No choice was made on this network."""
    yield from _sturdy(data, "ConvNeXt-atto", networks.pacs_convnext(data))
