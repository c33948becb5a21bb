"""The record that `Adapter.health` returns."""

import json
from dataclasses import asdict, dataclass

from ouda_core.interfaces.finding import Cause

USUAL_SHARE = 0.05
"""Of source samples with a score above 1."""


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
    """Whether `drift` is above 1. While it is, a method with `when: drift` adapts."""
    cause: Cause | None
    """What has changed, if anything: the `measuring`, the `population` or only the mix of `classes`."""
    columns: dict[str, float]
    """For a table, the `drift` of the five columns that have moved most, by name, even if below 1."""
    changed: float
    """The share of the recent answers, from 0 to 1, that differ from the source model's: an estimate."""
    estimated_accuracy: float | None
    """In percent, of the last 500 or so answers as they were served. Late labels make it surer.
    None where that cannot be known."""
    estimated_interval: tuple[float, float] | None
    """Meant to hold the true accuracy nine times in ten."""
    class_shares: dict[str, float] | None
    """Each class's estimated share of those samples, corrected for the model's confusions."""
    unknown_share: float | None
    """The share of those samples whose `Reply.unknown` is above 1. In the source it is 0.05."""
    labelled: int
    """The late labels that have been used. Unless it is 0, the answers are no longer unsupervised."""
    served_accuracy: float | None
    """In percent, of the labelled answers as they were served."""
    source_accuracy: float | None
    """In percent, of the source model on the same samples."""
    gain_interval: tuple[float, float] | None
    """A 95% interval of `served_accuracy` less `source_accuracy`."""
    served_log_loss: float | None
    """The mean of minus the logarithm of the true class's probability, as it was served."""
    source_log_loss: float | None
    served_calibration_error: float | None
    """In points: how far the probabilities are from how often they came true, over ten bins."""
    source_calibration_error: float | None
    served_auc: float | None
    """For two classes, the area under the ROC curve."""
    source_auc: float | None
    fallback: bool
    """Whether the source model's answers are being served, because labels have shown harm."""
    notices: tuple[str, ...]
    """Why a field is missing, and what stands out: a new mix of classes, or many unknown samples."""

    def to_json(self) -> str:
        """The record as one line of JSON."""
        return json.dumps(asdict(self))
