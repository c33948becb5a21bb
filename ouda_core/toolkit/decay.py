"""Forgetting by the count of samples, so that it does not depend on the batch size."""

import math
from typing import TypeVar

import numpy as np
from torch import Tensor

Total = TypeVar("Total", float, Tensor, np.ndarray)


def decayed(total: Total, samples: float, horizon: float) -> Total:
    """What is left of a running total after more samples: 1/e after `horizon`, and nothing if that is 0."""
    return total * (math.exp(-samples / horizon) if horizon else 0.0)
