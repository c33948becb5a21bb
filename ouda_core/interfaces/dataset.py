"""Datasets read samples from wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from ouda_core.interfaces.component import Component, StrictModel

# Few networks end narrower than this, and few tables are wider.
_NARROWEST_NETWORK = 256


@dataclass(frozen=True, kw_only=True)
class Samples:
    """What a dataset read. The core checks it and settles the layout of arrays."""

    inputs: np.ndarray | Sequence[Path]
    """Image files, or an array (it may be memory-mapped) of vectors or of images."""
    labels: np.ndarray | None = None
    """One position in `classes` for each sample, or -1 where it has no label; None if none has one."""
    classes: Sequence[str] = ()
    """Class names. Source and target are matched by these, never by position."""
    names: Sequence[str] | None = None
    """What result files call each sample; row numbers from 0 when None."""
    keys: Sequence[str] | None = None
    """The device, person or site of each sample, from a dataset whose option `by` names them."""
    columns: Sequence[str] | None = None
    """For a table, the name of each column. Source and target are matched by these."""
    notes: Sequence[str] = ()
    """What the user should be told about the reading, such as skipped files."""
    remembered: Mapping[str, Any] = field(default_factory=dict)
    """What a model fitted on these samples keeps for `Dataset.adopt`: JSON values, and no paths."""
    as_is: bool = False
    """True if the array holds no pictures, and reaches the network in its own layout and scale. A
    table's may then hold objects, such as text, for an estimator."""
    pixel_range: tuple[float, float] | None = None
    """The values of black and white in the files, if known and the pictures have more than eight bits.
    A dataset scales an array itself, to bytes or to floats from 0 to 1, and image files are scaled for it."""

    def __len__(self) -> int:
        return len(self.inputs)


class InputSpec(StrictModel):
    """What the source's samples look like."""

    kind: Literal["vectors", "images", "tokens", "fields"]
    """`tokens` and `fields` occur only for a wrapped module."""
    shape: tuple[int, ...]
    """(width,) for vectors; (channels, height, width) for images, typical if they differ; otherwise ().
    Signals and volumes count as images, with fewer or more axes. Fields are a dict of tensors."""
    columns: tuple[str, ...] | None = None
    """For a table, their names."""
    pixel_range: tuple[float, float] | None = None
    """For pictures of more than eight bits, the values of black and white."""

    WIDEST: ClassVar[int] = 10_000
    """Wider vectors are spectra, genes or words, and their covariance would take gigabytes."""

    @property
    def holds_measurements(self) -> bool:
        """Whether the samples are a table, or vectors too narrow or too wide to be a network's features."""
        if self.kind != "vectors":
            return False
        return self.columns is not None or not _NARROWEST_NETWORK <= self.shape[0] <= self.WIDEST


class Dataset(Component, ABC):
    """Reads samples.

    In a config, `office31/amazon` stands for `{name: office31, part: amazon}`, and a bare path
    for `{name: <the dataset that recognises it>, path: <the path>}`.

    Examples:
        >>> import numpy as np
        >>> from ouda_core import Dataset, Samples
        >>> class Corners(Dataset):
        ...     def read(self):
        ...         return Samples(inputs=np.eye(2), labels=np.array([0, 1]), classes=["left", "right"])
        >>> len(Corners().read())
        2
    """

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Whether this dataset reads the existing file or folder, given as its `path` option."""
        return False

    def adopt(self, remembered: Mapping[str, Any]) -> Mapping[str, Any]:
        """The options that this file takes from a source of the same dataset. The user's own go first."""
        return {}

    @abstractmethod
    def read(self) -> Samples:
        """Raise `UserError`, naming the file and the cause, for data that cannot be read."""
