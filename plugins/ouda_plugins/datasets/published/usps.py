"""USPS, by Hull (1994)."""

from pathlib import Path

import numpy as np

from ouda_plugins.datasets.published.digits import TorchvisionDigits


class Usps(TorchvisionDigits):
    """Reads `usps.bz2` and `usps.t.bz2`: grey digits of 16 × 16 pixels."""

    name = "usps"

    def load(self, root: Path) -> tuple[np.ndarray, np.ndarray]:
        from torchvision.datasets import USPS

        digits = USPS(root, train=self.options.part == "train", download=self.options.download)
        return digits.data, np.array(digits.targets)
