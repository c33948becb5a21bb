"""The files of a run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ouda_core.support.errors import UserError
from ouda_core.support.versions import RESULT_FORMAT


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def steps(self) -> Path:
        return self.path / "steps.jsonl"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.ouda"

    @property
    def details(self) -> Path:
        return self.path / "details.safetensors"

    def files(self) -> list[Path]:
        """The run's own files that exist, the result first."""
        own = (self.result, self.checkpoint, self.details, self.steps, self.predictions, self.config)
        return [file for file in own if file.exists()]

    def read_result(self) -> dict[str, Any]:
        try:
            result = json.loads(self.result.read_bytes())
            newer = result["format"] > RESULT_FORMAT
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.result} cannot be read as a run's result: {error}") from error
        if newer:
            raise UserError(f"{self.result} has format {result['format']}, newer than this ouda: upgrade it")
        return result

    def read_steps(self) -> Iterator[dict[str, Any]]:
        with self.steps.open(encoding="utf-8") as lines:
            yield from map(json.loads, lines)
