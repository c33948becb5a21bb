"""What is known of the recent input."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:  # A report reads `Health`, and imports no torch.
    from torch import Tensor

Cause = Literal["measuring", "population", "classes"]


class Correction(NamedTuple):
    """What would make a table's recent rows more like the source's. The memory `columns` applies it."""

    places: np.ndarray
    """Of the columns that are measured otherwise than they were. The next four have a row for each."""
    inputs: np.ndarray
    """Rising knots of a map that is straight between them, and level beyond them."""
    outputs: np.ndarray
    strengths: np.ndarray
    """How far a value goes towards its image, from 0 to 1."""
    kept: np.ndarray
    """Values that stay as they are, such as zeros and marks for gaps. The rest of a row is not finite."""
    since: int
    """The drift began this many rows ago."""
    clocks: np.ndarray
    """The places of clocks and counters."""
    ranges: np.ndarray
    """The lowest and the highest value of each of those in the source."""


class Outlook(Protocol):
    """What the recent answers say of the next ones, for memories such as `feedback` to apply."""

    def temperature(self, head: "Tensor", logits: "Tensor", *, is_next: bool) -> float:
        """What divides the logits that a method has made of the head's, so that they are as confident as
        they are right. It is 1 without an alarm. `is_next` lets them count as the stream's next batch."""

    def odds(self) -> np.ndarray:
        """Each class's share of the recent stream over that of the source, as far as a change is believed."""

    def unknown(self, head: "Tensor") -> np.ndarray:
        """For each sample, by the head's logits: whether it seems of no known class, and more so than most of
        the recent ones. All False for a table, whose logits do not tell."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    """How the recent input compares with the source. Only `outlook` rests on a method's answers.

    Examples:
        >>> from ouda_core import Finding
        >>> Finding(drift=0.2, alarm=False).cause is None
        True
    """

    drift: float
    """How far the input is from all that the source could have given. 1 is the alarm's limit."""
    alarm: bool
    """While it is on, a method with `when: drift` adapts."""
    cause: Cause | None = None
    """What has changed: how the input is measured, which part of the source it comes from, or only the
    mix of classes. The last two are no fault."""
    columns: np.ndarray | None = None
    """For a table, each column's own `drift`."""
    correction: Correction | None = None
    """For a table, what would make its recent rows more like the source's."""
    outlook: Outlook | None = None
    """None if the model's answers to its source are not known."""
