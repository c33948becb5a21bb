"""The record that `Adapter.answer` returns."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Reply:
    """The answers to a batch, with an entry for each sample in each field.

    Examples:
        >>> import torch
        >>> from ouda_core import Adapter
        >>> adapter = Adapter.wrap(torch.nn.Sequential(torch.nn.Linear(4, 3)))
        >>> adapter.answer(torch.ones(2, 4)).probabilities.shape
        torch.Size([2, 3])
    """

    probabilities: Tensor
    """As `step` returns them."""
    classes: list[str]
    """The name of the likeliest class."""
    unknown: Tensor
    """How unlike the source's classes the sample is, from 0 up. One source sample in twenty is above 1.
    NaN if the model has not seen its source."""
