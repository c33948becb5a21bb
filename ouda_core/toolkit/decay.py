"""Forgetting by the count of samples, so that it does not depend on the batch size."""

import math
from typing import TypeVar

import numpy as np
from torch import Tensor

Total = TypeVar("Total", float, Tensor, np.ndarray)


def decayed(total: Total, samples: float, horizon: float) -> Total:
    """What is left of a running total after more samples.

    Args:
        total: A number, a tensor or an array.
        samples: How many have passed.
        horizon: After this many, 1/e is left. With 0, nothing ever is.

    Returns:
        `total` × exp(−`samples` / `horizon`), so forgetting does not depend on the batch size.

    Examples:
        >>> from ouda_core import decayed
        >>> round(decayed(1.0, 100, horizon=100), 2)
        0.37
    """
    return total * (math.exp(-samples / horizon) if horizon else 0.0)
