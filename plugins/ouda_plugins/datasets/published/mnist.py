"""MNIST, by LeCun, Cortes and Burges."""

from pathlib import Path

import numpy as np

from ouda_plugins.datasets.published.digits import TorchvisionDigits


class Mnist(TorchvisionDigits):
    """Reads `MNIST/raw/`: grey digits of 28 × 28 pixels."""

    name = "mnist"

    def load(self, root: Path) -> tuple[np.ndarray, np.ndarray]:
        from torchvision.datasets import MNIST

        digits = MNIST(root, train=self.options.part == "train", download=self.options.download)
        return digits.data.numpy(), digits.targets.numpy()
