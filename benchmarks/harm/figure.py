"""Draws pictures before and after `spectrum`: python benchmarks/harm/figure.py DATA FILE

The cat is scikit-image's, by Stefan van der Walt (CC0). The statistics are those of ImageNet's pictures.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from skimage.data import chelsea

from ouda_core import Adapter
from ouda_plugins.datasets.corrupted import Corrupted

sys.path.append(str(Path(__file__).parents[1] / "auto"))

from outside.networks import imagenet_samples

SHOWN, STREAM = ("gaussian_noise", "defocus_blur", "fog", "contrast"), 72


def main(data: Path, file: Path) -> None:
    images, labels = (each[: 4 * STREAM] for each in imagenet_samples(data))
    cat = np.asarray(ImageOps.fit(Image.fromarray(chelsea()), images.shape[1:3]))
    (clean := Path("runs/streams/clean.npz")).parent.mkdir(parents=True, exist_ok=True)
    np.savez(clean, x=np.concatenate([images[:STREAM], cat[None]]))
    given = []

    def keep(pictures: np.ndarray) -> np.ndarray:
        given.append(pictures[-1])
        return np.full((len(pictures), 2), 0.5)

    method = {"memories": [{"name": "spectrum", "strength": 1}], "source_free": True}
    adapter = Adapter.wrap(keep, source=(images[STREAM:], labels[STREAM:] % 2), method=method)
    figure = Figure((7.2, 3.7), layout="constrained")
    for corruption, column in zip(SHOWN, figure.subplots(2, len(SHOWN)).T, strict=True):
        stream = Corrupted(path=clean, corruption=corruption, severity=4).read().inputs
        adapter.reset()
        adapter.step(stream)
        adapter.predict(stream[-1:])
        column[0].set_title(corruption.replace("_", " "))
        for axes, picture, label in zip(
            column, (stream[-1], given[-1]), ("arrived", "restored"), strict=True
        ):
            axes.imshow(picture)
            axes.set(xticks=[], yticks=[], ylabel=label * (corruption == SHOWN[0]))
    figure.savefig(file, dpi=100)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
