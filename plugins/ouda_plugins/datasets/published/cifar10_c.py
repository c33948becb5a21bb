"""CIFAR-10-C, by Hendrycks and Dietterich (2019), made from the CIFAR-10 of Krizhevsky, Nair and Hinton."""

import numpy as np
from pydantic import Field

from ouda_core import Samples
from ouda_plugins.datasets.corrupted import Corruption
from ouda_plugins.datasets.published.base import Published

_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_SEVERITIES = 5


class Cifar10C(Published):
    """Reads `<corruption>.npy` and `labels.npy`, which hold the five severities one after the other."""

    class Options(Published.Options):
        part: Corruption
        """The corruption."""
        severity: int = Field(default=_SEVERITIES, ge=1, le=_SEVERITIES)

    options: Options

    name = "cifar10-c"
    how_to_get = "Get CIFAR-10-C.tar from https://zenodo.org/records/2535967 and unpack it."

    def read(self) -> Samples:
        root, part = self.root(), self.options.part
        folder = root / "CIFAR-10-C" if (root / "CIFAR-10-C").is_dir() else root
        try:
            images, labels = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in (part, "labels"))
        except (OSError, ValueError, EOFError):
            raise self.missing(f"{part}.npy or labels.npy in {folder} is missing or damaged") from None
        if images.shape != (*labels.shape, 32, 32, 3) or labels.ndim != 1 or len(labels) % _SEVERITIES:
            raise self.missing(f"{folder} does not hold five equal parts of labelled images of 32 pixels")
        images, labels = (np.split(each, _SEVERITIES)[self.options.severity - 1] for each in (images, labels))
        return Samples(inputs=images, labels=labels.astype(np.int64), classes=_CLASSES)
