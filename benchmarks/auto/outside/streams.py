"""The streams: corrupted and clean CIFAR-10 in several orders, and tables in the order of time."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import timm
from PIL import Image, ImageFilter, ImageOps

from ouda_plugins.datasets.corrupted import Corrupted, Corruption
from ouda_plugins.datasets.libsvm import Libsvm
from ouda_plugins.datasets.table import Table
from outside.networks import imagenet_samples

CORRUPTIONS = get_args(Corruption)[:15]
# The library's strengths are made for 224 pixels. At 32, these five are too strong at severity 2.
_MILDER = ("defocus_blur", "glass_blur", "motion_blur", "elastic_transform", "pixelate")
PHOTO_CORRUPTIONS = ("gaussian_noise", "defocus_blur", "snow", "fog", "contrast", "pixelate")
CLASSES, PER_CLASS, COMMON, RARE = 10, 108, 800, 10


@dataclass(frozen=True)
class Stream:
    inputs: np.ndarray
    labels: np.ndarray
    scored: dict[str, slice] = field(default_factory=lambda: {"": slice(None)})
    """The stretches that are scored, by name."""


def in_order(inputs: np.ndarray, labels: np.ndarray, order: str, random: np.random.Generator) -> Stream:
    rows = random.permutation(len(labels))
    if order == "sorted":
        rows = rows[np.argsort(random.permutation(labels.max() + 1)[labels[rows]], kind="stable")]
    return Stream(inputs[rows], labels[rows])


def _drawn(
    labels: np.ndarray, common: int, counts: tuple[int, int], random: np.random.Generator
) -> np.ndarray:
    members = (random.permutation(np.flatnonzero(labels == label)) for label in range(CLASSES))
    return np.concatenate([rows[: counts[int(label == common)]] for label, rows in enumerate(members)])


def corrupted(images: np.ndarray, corruption: str, made: Path) -> np.ndarray:
    np.savez(clean := made / "clean.npz", x=images)
    return Corrupted(path=clean, corruption=corruption, severity=2 - (corruption in _MILDER)).read().inputs


@cache
def _pool(data: Path, made: Path, corruption: str | None) -> tuple[np.ndarray, np.ndarray]:
    test = np.load(data / "cifar10" / "test.npz")
    if corruption is None:
        return test["x"], test["y"]
    file, number = made / f"{corruption}.npz", CORRUPTIONS.index(corruption)
    if not file.exists():
        rows = _drawn(test["y"], number % CLASSES, (PER_CLASS, COMMON), np.random.default_rng(number))
        images = corrupted(test["x"][rows], corruption, made)
        np.savez(file, x=images, y=test["y"][rows])
    pool = np.load(file)
    return pool["x"], pool["y"]


def cifar(data: Path, made: Path, corruption: str | None, order: str, random: np.random.Generator) -> Stream:
    """1,080 images or, if lopsided, 800 of one class and 10 of each other. The common class varies."""
    images, labels = _pool(data, made, corruption)
    common = CORRUPTIONS.index(corruption) % CLASSES if corruption else random.integers(CLASSES)
    rows = _drawn(labels, common, (RARE, COMMON) if order == "lopsided" else (PER_CLASS, PER_CLASS), random)
    return in_order(images[rows], labels[rows], order, random)


@cache
def imagenette(data: Path, each: int = 60) -> tuple[np.ndarray, np.ndarray]:
    """So many pictures of each of ten classes, labelled by their places among ImageNet's thousand."""
    folders, synsets = sorted((data / "imagenette").glob("n*")), timm.data.ImageNetInfo().label_names()
    files = [file for folder in folders for file in sorted(folder.iterdir())[:each]]
    images = np.stack([ImageOps.fit(Image.open(file).convert("RGB"), (224, 224)) for file in files])
    return images, np.array([synsets.index(file.parent.name) for file in files])


def imagenet(
    data: Path, made: Path, corruption: str | None, order: str, random: np.random.Generator
) -> Stream:
    """At severity 4: shuffled, 500 pictures of as many classes; sorted, ten runs of 36."""
    is_sorted = order == "sorted"
    images, labels = imagenette(data, 36) if is_sorted else (each[1::2] for each in imagenet_samples(data))
    if corruption:
        if not (file := made / f"{'nette' if is_sorted else 'in'}-{corruption}.npz").exists():
            np.savez(clean := made / "clean.npz", x=images)
            np.savez(file, x=Corrupted(path=clean, corruption=corruption, severity=4).read().inputs)
        images = np.load(file)["x"]
    return in_order(images, labels, order, random)


def line_drawings(photos: np.ndarray) -> np.ndarray:
    """Black lines on white, along each photo's strongest edges."""
    smooth = (Image.fromarray(each).convert("L").filter(ImageFilter.GaussianBlur(1.5)) for each in photos)
    slopes = np.hypot(*np.gradient(np.stack(list(smooth)).astype(np.float32), axis=(1, 2)))
    is_line = slopes > np.quantile(slopes, 0.88, axis=(1, 2), keepdims=True)
    return np.where(is_line, 0, 255).astype(np.uint8)[..., None].repeat(3, 3)


@cache
def table(data: Path, name: str) -> tuple[Stream, Stream]:
    """The source, and the stream that follows it in time."""
    folder = data / "tables" / name.partition("-")[0]
    if name.startswith("gas"):
        parts = [Libsvm(path=file).read() for file in sorted(folder.glob("batch*.dat"))]
        start = sum(map(len, parts[: int(name[-1])]))
    else:
        stems, start = {
            "weather": (("NEweather_data.csv", "NEweather_class.csv"), 3000),
            "electricity": (("elec2_data.dat", "elec2_label.dat"), 8000),
        }[name]
        parts = [Table(path=folder / stems[0], labels=folder / stems[1]).read()]
    inputs = np.concatenate([part.inputs for part in parts])
    names = np.concatenate([np.array(part.classes)[part.labels] for part in parts])
    labels = np.unique(names, return_inverse=True)[1]
    return Stream(inputs[:start], labels[:start]), Stream(inputs[start:], labels[start:])
