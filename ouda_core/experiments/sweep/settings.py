"""The keys of a sweep file."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from ouda_core.interfaces.component import StrictModel


class SlurmSettings(StrictModel):
    """What each trial asks for."""

    partition: str | None = None
    minutes: PositiveInt = 60
    gpus: NonNegativeInt = 0
    memory_gb: PositiveInt | None = None
    parallel: PositiveInt = 64
    """Trials at a time."""
    sbatch: dict[str, Any] = Field(default_factory=dict)
    """Further options of sbatch, such as `account`."""

    @field_validator("sbatch")
    @classmethod
    def _usable(cls, options: dict[str, Any]) -> dict[str, Any]:
        options = {name.lstrip("-").replace("_", "-"): value for name, value in options.items()}
        for name, value in options.items():
            if name in ("job-name", "array", "output", "error", "signal"):
                raise ValueError(f"the sweep sets `{name}` itself: leave it out")
            if not isinstance(value, str | int | float) or not f"{name}{value}".isprintable():
                raise ValueError(f"`{name}` should be one line of text, a number, or true")
        return options


class Resources(StrictModel):
    launcher: Literal["local", "slurm"] = "local"
    workers: int | None = Field(default=None, ge=1, le=1024)
    """Local trials at a time."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """For each trial."""
    slurm: SlurmSettings = SlurmSettings()


class SweepSettings(StrictModel):
    recipe: str | None = None
    """A recipe or a config file that `base` changes."""
    base: dict[str, Any] = Field(default_factory=dict)
    data: Path | None = None
    """Where the file's relative data paths start."""
    tasks: dict[str, dict[str, Any]] = Field(default_factory=dict)
    methods: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Any] = Field(default_factory=dict)
    ablate: Any = None
    """The methods to run without each of their parts too: labels, or true for all."""
    resources: Resources = Resources()
    keep_checkpoints: bool = False
