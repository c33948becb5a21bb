"""SVHN, by Netzer et al. (2011)."""

from pathlib import Path

import numpy as np

from ouda_plugins.datasets.published.digits import TorchvisionDigits


class Svhn(TorchvisionDigits):
    """Reads `train_32x32.mat` and `test_32x32.mat`: house numbers in colour, 32 × 32 pixels."""

    name = "svhn"

    def load(self, root: Path) -> tuple[np.ndarray, np.ndarray]:
        from torchvision.datasets import SVHN

        digits = SVHN(root, split=self.options.part, download=self.options.download)
        return np.ascontiguousarray(digits.data), digits.labels
