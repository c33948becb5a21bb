"""The record that `Adapter.health` returns."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True, kw_only=True)
class Health:
    """How an adapter is doing. Only the fields from `labelled` on need labels.

    Examples:
        >>> import torch
        >>> from ouda_core import Adapter
        >>> health = Adapter.wrap(torch.nn.Sequential(torch.nn.Linear(4, 3))).health()
        >>> health.samples, health.drift, health.alarm
        (0, None, False)
    """

    samples: int
    """Answered by `step` so far."""
    drift: float | None
    """How far the recent input is from the source, apart from its mix of classes. 1 is the alarm's limit.
    None if the model holds too little of its source."""
    alarm: bool
    """Whether `drift` is above 1."""
    columns: dict[str, float]
    """For a table, the `drift` of the five columns that have moved most, by name, even if below 1."""
    changed: float
    """The share of the recent answers, from 0 to 1, that differ from the source model's: an estimate."""
    labelled: int
    """The late labels that have been used. Unless it is 0, the answers are no longer unsupervised."""
    served_accuracy: float | None
    """In percent, of the labelled answers as they were served."""
    source_accuracy: float | None
    """In percent, of the source model on the same samples."""
    gain_interval: tuple[float, float] | None
    """A 95% interval of `served_accuracy` less `source_accuracy`."""
    fallback: bool
    """Whether the source model's answers are being served, because labels have shown harm."""
    notices: tuple[str, ...]
    """Why a field is missing."""

    def to_json(self) -> str:
        """The record as one line of JSON."""
        return json.dumps(asdict(self))
