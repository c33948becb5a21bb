"""The files of a run."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ouda_core.support.versions import RESULT_FORMAT, read_versioned


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.result = path / "result.json"
        self.steps = path / "steps.jsonl"
        self.predictions = path / "predictions.csv"
        self.checkpoint = path / "checkpoint.ouda"
        self.details = path / "details.safetensors"
        self.candidates = path / "candidates.safetensors"

    def files(self) -> list[Path]:
        """The run's own files that exist, the result first."""
        tensors = (self.checkpoint, self.details, self.candidates)
        own = (self.result, *tensors, self.steps, self.predictions, self.config)
        return [file for file in own if file.exists()]

    def read_result(self) -> dict[str, Any]:
        return read_versioned(self.result, RESULT_FORMAT, "Restore it, or run again")

    def read_steps(self) -> Iterator[dict[str, Any]]:
        with self.steps.open(encoding="utf-8") as lines:
            yield from map(json.loads, lines)
