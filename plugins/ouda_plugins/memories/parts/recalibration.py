"""A slope for the log probabilities and an intercept for each class, fitted on a few labels."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# Deviations of the prior: of the slope around 1, and of an intercept around 0.
_SLOPE, _INTERCEPT = 0.3, 1.5
# A slope of zero would make all answers alike, and a negative one turn them round.
_LEAST_SLOPE = 0.1


def recalibration(logs: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """The slope and then the intercepts, as far as they beat chance. The samples are in their order."""
    truth = labels[:, None] == np.arange(logs.shape[1])
    # Labels that come in runs say little of the next ones, which may be of another class.
    worth = _independence(labels)
    deviations = np.r_[_SLOPE, np.full(logs.shape[1], _INTERCEPT)]

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        change = scores * deviations
        fitted = log_softmax(logs * (1 + change[0]) + change[1:], 1)
        errors = worth * (np.exp(fitted) - truth)
        slopes = deviations * np.r_[(errors * logs).sum(), errors.sum(0)]
        return scores @ scores / 2 - worth * fitted[truth].sum(), scores + slopes

    none = np.zeros_like(deviations)
    bounds = [((_LEAST_SLOPE - 1) / _SLOPE, None)] + [(None, None)] * logs.shape[1]
    best = minimize(loss, none, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    # The non-negative garrote. Chance alone gains a half for each class that has been seen.
    gain, needed = loss(none)[0] - best.fun, max(len(np.unique(labels)), 2) * 0.75
    if gain <= needed:
        return None
    return np.r_[1, none[1:]] + (1 - (needed / gain) ** 2) * best.x * deviations


def _independence(labels: np.ndarray) -> float:
    """What one label is worth, from how much less often the class changes than it would by chance."""
    by_chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    unlike = min(np.mean(labels[1:] != labels[:-1]) / by_chance, 1) if by_chance else 1
    return float(unlike / (2 - unlike))
