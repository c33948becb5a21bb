"""The keys of a sweep file."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from ouda_core.interfaces.component import StrictModel


class Resources(StrictModel):
    launcher: Literal["local", "slurm"] = "local"
    workers: int | None = Field(default=None, ge=1, le=1024)
    """Trials at a time."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """For each trial."""
    partition: str | None = None
    minutes: PositiveInt = 60
    """Slurm's time limit for each trial."""
    gpus: NonNegativeInt = 0
    """What each trial asks of Slurm."""
    memory_gb: PositiveInt | None = None
    sbatch: dict[str, str | int | bool] = Field(default_factory=dict)
    """Further options of sbatch, such as `account`."""


class SweepSettings(StrictModel):
    recipe: str | None = None
    """A recipe or a config file that `base` changes."""
    base: dict[str, Any] = Field(default_factory=dict)
    data: Path | None = None
    """Where the file's relative data paths start."""
    tasks: dict[str, dict[str, Any]] = Field(default_factory=dict)
    methods: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Any] = Field(default_factory=dict)
    resources: Resources = Resources()
    keep_checkpoints: bool = False
