"""What the rows share."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ouda_core import Adapter
from outside import networks, streams

Lines = Iterator[tuple[str, str]]
BATCH, SOURCE_SAMPLES, SEEDS = 36, 1000, (0, 1, 2)


@dataclass(frozen=True)
class Setting:
    data: Path
    made: Path
    against: Path | None

    @property
    def resnet20(self) -> networks.Trained:
        return networks.cifar_resnet(self.data, 20)

    def cifar_source(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.random.default_rng(seed).permutation(len(self.resnet20.labels))[:SOURCE_SAMPLES]
        return self.resnet20.images[rows], self.resnet20.labels[rows]

    def wrapped(self, method: str) -> Adapter:
        source = self.cifar_source(0) if method == "auto" else None
        return Adapter.wrap(
            self.resnet20.module, source=source, preprocessing=self.resnet20.preprocessing, method=method
        )

    def cifar(self, corruption: str | None, order: str = "shuffled", seed: int = 0) -> streams.Stream:
        return streams.cifar(self.data, self.made, corruption, order, np.random.default_rng(seed))


def batches(rows: np.ndarray, size: int = BATCH) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"
