"""How far the source's own samples go, when held-out parts of it are played as streams."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ouda_core.drift.samples.groups import Groups, dots

PART = 0.2
"""The share of the source in a part, such as its darkest pictures."""
_FEWEST_IN_A_PART = 8
# The parts are the two ends of so many principal directions, and of so many columns.
_DIRECTIONS, _COLUMNS = 8, 32
# The stream's part will be none of those that were played.
_MARGIN = 1.25
# The top fifth of a normal variable has a mean of 1.4, so a part may agree by 1.4² of a direction's share.
_NORMAL_PART = 1.4
# The error of a mean of n samples makes others agree by 1 / (n + 1), or by this many times that.
_LUCK = 1.5
# In deviations. A wild sample then moves a mean by no more than a few ordinary ones do.
WILDEST = 6.0
# In log distance, for a source whose samples are all about as far from their groups.
_LEAST_SPREAD = 0.02


@dataclass(frozen=True)
class Limits:
    """Of two means over a stream. See `SampleWitness` for what they are."""

    distance: float
    spread: float
    """The mean and the deviation of a source sample's log distance, which make it a strangeness."""
    plainest: float
    strangest: float
    agreement: float
    """For a stream that is spread over the classes."""
    crowded_agreement: float
    """What is added for one that keeps to a single class, whose few samples the source knew less well."""
    scatter: float
    """The variance of two samples' agreement: about 1 over the number of directions in which they vary."""

    @classmethod
    def of(
        cls, groups: Groups, known: np.ndarray, held: np.ndarray, labels: np.ndarray, fewest: int
    ) -> "Limits":
        """`known` rows made the groups, the `fewest` for a class. `held` ones did not, and have `labels`."""
        directions, distances, kinds = groups.leave(groups.points(held))
        distance, spread = float(distances.mean()), max(float(distances.std()), _LEAST_SPREAD)
        strangeness = ((distances - distance) / spread).clip(-WILDEST, WILDEST)
        some = directions[:512]
        scatter = float(np.square(some @ some.T)[~np.eye(len(some), dtype=bool)].mean())

        parts = list(_ends(np.c_[_orders(groups, known, held), strangeness]))
        classes = [np.flatnonzero(labels == each) for each in np.flatnonzero(np.bincount(labels) > 1)]
        # The largest of many estimates is one that chance has raised.
        agreements = np.array([_agreement(directions[each]) - _error(directions[each]) for each in parts])
        alike = np.array([_agreement(directions[each]) for each in classes])
        # The share of pairs of one kind, where a sample is no pair with itself.
        crowding = np.array(
            [_agreement(np.equal.outer(kinds[each], np.unique(kinds[each]))) for each in classes]
        )
        agreement = max(float(agreements.max()), _NORMAL_PART**2 * scatter)
        crowded = (alike - agreement) / np.maximum(crowding, PART)
        means = [strangeness[each].mean() for each in parts]
        # A class may be tighter or looser than the others, and a small one is further from its known mean.
        for each in classes:
            means += list(strangeness[each].mean() + np.array([-2, 2]) / len(each) ** 0.5)
        means.append(np.log1p(1 / fewest) / 2 / spread)
        return cls(
            distance=distance,
            spread=spread,
            plainest=_MARGIN * min(float(min(means)), -_NORMAL_PART),
            strangest=_MARGIN * max(float(max(means)), _NORMAL_PART),
            agreement=_MARGIN * agreement,
            crowded_agreement=_MARGIN * float(crowded.max(initial=_LUCK / (fewest + 1))),
            scatter=scatter,
        )


def _orders(groups: Groups, known: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Held rows × ways to order them. The known rows choose the directions, or chance would agree."""
    known, held = ((each - groups.centre) / groups.unit for each in (known, held))
    principal = randomized_svd(known.astype(np.float32), _DIRECTIONS, n_iter=2, random_state=0)[2]
    return np.c_[held @ principal.T, held[:, :: -(-held.shape[1] // _COLUMNS)]]


def _ends(orders: np.ndarray) -> Iterator[np.ndarray]:
    size = max(round(PART * len(orders)), _FEWEST_IN_A_PART)
    for order in orders.T.argsort(1):
        yield from (order[:size], order[-size:])


def _error(directions: np.ndarray) -> float:
    """The standard error of their agreement, to first order."""
    products = dots(directions, directions.sum(0) - directions) / (len(directions) - 1)
    return 2 * float(products.std()) / len(directions) ** 0.5


def _agreement(directions: np.ndarray) -> float:
    """The mean product of two different rows."""
    count, total = len(directions), directions.sum(0)
    return float(total @ total - np.count_nonzero(directions.any(1))) / (count * (count - 1))
