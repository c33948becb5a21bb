"""The version of ouda, and of the files that several packages write or read."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ouda_core.support.errors import UserError

VERSION = version("ouda")
RESULT_FORMAT = 1
"""Of `result.json`, and with it of `steps.jsonl` and `predictions.csv`."""
DETAILS_FORMAT = 2
"""Of a run's `details.safetensors`."""
CANDIDATES_FORMAT = 1
"""Of a trial's `candidates.safetensors`."""
SWEEP_FORMAT = 1
"""Of `sweep.json` and `trial.json`."""
FLEET_FORMAT = 1
"""Of the keys in a fleet's model file."""
HEALTH_FORMAT = 1
"""Of the `health.jsonl` of `ouda adapt`."""


def refuse_newer(file: Path, found: int, known: int) -> None:
    if found > known:
        raise UserError(f"{file} has format {found}, newer than this ouda: upgrade it")


def read_versioned(file: Path, known: int, way_out: str) -> dict[str, Any]:
    """A JSON object whose `format` is at most `known`. `way_out` is for a damaged one."""
    try:
        stored = json.loads(file.read_bytes())
        found = int(stored["format"])
    except (OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise UserError(f"{file} cannot be read: {error}. {way_out}") from error
    refuse_newer(file, found, known)
    return stored
