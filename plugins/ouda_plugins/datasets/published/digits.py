"""What the sets of digits that torchvision reads share."""

from abc import abstractmethod
from pathlib import Path
from typing import Literal

import numpy as np

from ouda_core import Samples, UserError
from ouda_plugins.datasets.published.base import Published


class TorchvisionDigits(Published):
    class Options(Published.Options):
        part: Literal["train", "test"]
        """The published split."""
        download: bool = False
        """Let torchvision download the files that are missing."""

    options: Options

    how_to_get = "With `download: true`, torchvision downloads it."

    @abstractmethod
    def load(self, root: Path) -> tuple[np.ndarray, np.ndarray]:
        """The images, and the digit that each shows."""

    def read(self) -> Samples:
        root = self.root()
        try:
            images, digits = self.load(root)
        # torchvision reports missing and damaged files in all these ways.
        except (RuntimeError, OSError, ValueError, EOFError, AssertionError) as error:
            if self.options.download:
                raise UserError(f"Cannot download or read {self.name} in {root}: {error}") from None
            raise self.missing(f"its files in {root} are missing or damaged") from None
        return Samples(inputs=images, labels=digits, classes=tuple("0123456789"))
