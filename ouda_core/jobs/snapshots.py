"""The last few checkpoints of `ouda adapt`. Each is a whole model, and the newest is where a job resumes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ouda_core.jobs.folder import JobFolder
from ouda_core.saving.model_file import ModelFile, TruncatedModel, read_model, save_model
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError


@dataclass(frozen=True)
class Snapshots(JobFolder):
    keep: int

    def newest_whole(self) -> ModelFile:
        """A copy that was cut short, or a failing disk, can damage the newest."""
        for file in reversed(self.files()):
            with suppress(TruncatedModel):
                return read_model(file)
        raise UserError(
            f"every snapshot in {self.folder} is damaged: delete it, or start anew with --overwrite"
        )

    def take(
        self, step: int, session: Session, extra: Mapping[str, Any], tensors: Mapping[str, Tensor]
    ) -> None:
        save_model(session, self.folder / f"step-{step:010d}.ouda", extra, tensors)
        for file in self.files()[: -self.keep]:
            file.unlink()
