"""Office-31 A→W for the rows on ResNet-50. The source is small, as a step's cost does not depend on it."""

from functools import cached_property
from pathlib import Path
from random import Random

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ouda_core import Adapter

BATCH = 36
_PER_CLASS = 4


class Photos:
    def __init__(self, data: Path, scratch: Path, device: str) -> None:
        self.office, self.scratch, self.device = data / "office31", scratch, device
        by_class: dict[str, list[Path]] = {}
        for file in sorted((self.office / "amazon").rglob("*.jpg")):
            by_class.setdefault(file.parent.name, []).append(file)
        self.source_files = [file for files in by_class.values() for file in files[:_PER_CLASS]]
        self.source_labels = torch.arange(len(by_class), device=device).repeat_interleave(_PER_CLASS)
        self.target_files = sorted((self.office / "webcam").rglob("*.jpg"))
        self.undrifted_files = [file for files in by_class.values() for file in files[_PER_CLASS:]]
        for files in (self.target_files, self.undrifted_files):
            Random(0).shuffle(files)
        for file in self.source_files:
            link = scratch / "source" / file.parent.name / file.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)

    def fit(self, *overrides: str) -> Adapter:
        config = {"source": str(self.scratch / "source"), "device": self.device}
        return Adapter.fit(config, "backbone.iterations=200", *overrides)

    @cached_property
    def auto(self) -> Adapter:
        return self.fit("method=auto")

    def prepared(self, pictures: list[Path] | np.ndarray) -> Tensor:
        """Decoded and normalised as ouda does it, so that both sides get the same numbers."""
        inputs = self.auto._session.engine.prepare(pictures)
        return inputs.contiguous().to(self.device)

    def raw(self, count: int, size: int = BATCH, *, drifted: bool = True) -> list[np.ndarray]:
        """Batches of decoded pictures. Cropping and normalising them counts towards ouda's time."""
        files = ((self.target_files if drifted else self.undrifted_files) * count)[: count * size]
        return np.split(np.stack([ImageOps.fit(Image.open(file), (256, 256)) for file in files]), count)
