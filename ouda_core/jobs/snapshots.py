"""The last few checkpoints of `ouda adapt`. Each is a whole model, and the newest is where a job resumes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ouda_core.engine.engine import Engine
from ouda_core.saving.model_file import save_model


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    keep: int

    @classmethod
    def beside(cls, out: Path, keep: int) -> "Snapshots":
        return cls(Path(f"{out}.snapshots"), keep)

    def files(self) -> list[Path]:
        """The oldest first."""
        return sorted(self.folder.glob(f"step-{'[0-9]' * 10}.ouda"))

    def take(
        self, step: int, engine: Engine, extra: Mapping[str, Any], tensors: Mapping[str, Tensor]
    ) -> None:
        save_model(engine, self.folder / f"step-{step:010d}.ouda", extra, tensors)
        for file in self.files()[: -self.keep]:
            file.unlink()
