"""Validators score the settings of a sweep without target labels, so that one can be chosen."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ouda_core.interfaces.component import Component


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A model that could be chosen, seen on up to 2,000 streamed samples in a random order.

    The samples and their order are the same for all candidates of one choice.
    """

    probabilities: np.ndarray
    """Samples × classes, each sample answered on its own."""
    features: np.ndarray
    """Samples × up to 64 principal components of its own features, so no axis is shared with another's."""
    adapted: bool
    """False for the source model, which is always a candidate. A grid over backbones has several."""
    source_accuracy: float | None = None
    """In percent, on the part of the source that `hold_out` kept from training; None without that."""


class Validator(Component, ABC):
    """Scores the candidates of one task, method and seed. The highest is chosen; a tie goes to not adapting.

    Examples:
        >>> import numpy as np
        >>> from ouda_core import Candidate, Validator
        >>> class Confidence(Validator):
        ...     def scores(self, candidates):
        ...         return [float(each.probabilities.max(1).mean()) for each in candidates]
        >>> Confidence().scores([Candidate(probabilities=np.eye(2), features=np.eye(2), adapted=True)])
        [1.0]
    """

    needs_hold_out: bool = False
    """True if it reads `source_accuracy`. A sweep without `hold_out` is then refused."""

    @abstractmethod
    def scores(self, candidates: Sequence[Candidate]) -> Sequence[float]:
        """One finite number for each candidate: higher is better. Any random numbers need a fixed seed."""
