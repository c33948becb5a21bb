"""How far a model's confidence can be believed, as its source shows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ouda_core.drift.table.scale import LEVELS, Scale, quantiles

MOST_CLASSES = 40
"""With more, neither the source nor the recent stream has enough samples of each to tell its share."""
# Logits further below the top one say only that a probability was rounded to zero.
_DEEPEST = 40.0
# In temperatures. A wider margin makes an answer no surer.
_WIDEST_MARGIN = 10.0
_LOG_TEMPERATURES = (-3.0, 4.0)
_BLENDS = 4000
# Of the temperature that blends call for: real errors are a little less often sure than theirs.
_OF_BLENDS = 0.93
# A source with fewer errors than the first is taken to be learnt by heart, and with more than the second not.
_FEW_ERRORS = (0.03, 0.08)
# A model that errs less on its training rows than it expects to is too bold on others: the temperature is
# this power of the ratio, and at most this. A few errors are added to either side against chance.
_MIRROR, _MOST_MIRRORED, _FEW = 0.2, 1.35, 2
# The temperature follows the spread of the losing logits by this power, within these ratios to the source's.
_BY_SPREAD, _SPREADS = 1.5, (0.7, 1.6)
# Rows that stay so many deviations strange after their correction multiply the boldest temperature by this.
_STRANGEST, _WHEN_STRANGEST = 1.2, 1.7
# With fewer classes the losing logits have no spread to speak of.
_SPREAD_CLASSES = 4
# So many of a table's rows are each answered by so many others.
_ASKED, _NEIGHBOURS = 1000, 3
# A class's bias leans on zero as if on so many samples.
_BIAS_PRIOR = 5
# In log odds of the accuracy: the deviation of an estimate at rest, and what is added if it is not measured.
_MEASURED, _GUESSED = 0.15, 0.15


def below_top(logits: np.ndarray) -> np.ndarray:
    return np.maximum(logits - logits.max(-1, keepdims=True), -_DEEPEST, dtype=np.float64)


def margins_and_spreads(logits: np.ndarray) -> np.ndarray:
    """For each sample, the gap between its two highest logits, and the deviation of all but the highest."""
    losing = np.partition(below_top(logits), -2)[:, :-1]
    found = np.zeros((len(logits), 2))
    found[:, 0] = -losing[:, -1]
    if logits.shape[1] >= _SPREAD_CLASSES:
        losing -= losing.sum(1, keepdims=True) / losing.shape[1]  # `std` takes four times as long on one row.
        found[:, 1] = np.sqrt((losing * losing).sum(1) / losing.shape[1])
    return found


def bounded(margins: np.ndarray, temperature: float | np.ndarray) -> np.ndarray:
    return np.minimum(margins, _WIDEST_MARGIN * temperature)


def tempered(
    logits: np.ndarray, temperature: float | np.ndarray, bias: float | np.ndarray = 0.0
) -> np.ndarray:
    odds = np.exp(below_top(logits) / temperature + bias)
    return odds / odds.sum(-1, keepdims=True)


@dataclass(frozen=True)
class Reliability:
    temperature: np.ndarray
    """Divides the head's logits for new samples like the source's."""
    boldest: np.ndarray
    """The highest temperature that the source leaves possible for them."""
    bias: np.ndarray
    """Added after that, so that the classes get their shares of the source."""
    prior: np.ndarray
    """The mean of those probabilities on the source."""
    margin: np.ndarray
    """The mean of `bounded` margins on the source."""
    spread: np.ndarray
    """The mean spread of its losing logits. 0 for a table, whose rows show a drift themselves."""
    deviation: np.ndarray
    """Of the log odds of an accuracy that is estimated so."""
    samples: np.ndarray

    @classmethod
    def rehearse(cls, logits: np.ndarray, labels: np.ndarray, table: np.ndarray | None) -> "Reliability":
        """The source is often what the model was trained on, so its own errors are only a lower bound.

        `table` has the samples' measurements, if they are a table's rows.
        """
        logits, is_table = below_top(logits), table is not None
        bias = _bias(logits, labels, _likeliest(logits, labels, 0.0))
        temperature = measured = _likeliest(logits, labels, bias)
        errors = np.mean(logits.argmax(1) != labels)
        if is_table or logits.shape[1] == 2:
            expected = (1 - tempered(logits, 1.0).max(1)).sum()
            timidity = (expected + _FEW) / (errors * len(labels) + _FEW)
            temperature = max(measured, min(timidity**_MIRROR, _MOST_MIRRORED) if errors else _MOST_MIRRORED)
        elif errors < _FEW_ERRORS[1]:
            trust = np.interp(errors, _FEW_ERRORS, (0, 1))
            temperature = measured**trust * max(measured, _of_blends(logits, labels)) ** (1 - trust)
        deviation = _MEASURED + _GUESSED * min(np.log(temperature / measured), 1)
        boldest = temperature
        if table is not None and table.size and temperature > measured:
            temperature = min(max(_of_neighbours(logits, labels, table), measured), temperature)
        bias = _bias(logits, labels, temperature)
        prior = tempered(logits, temperature, bias).mean(0)
        margins, spreads = margins_and_spreads(logits).T
        margin, spread = (
            bounded(margins, temperature).mean(),
            spreads.mean() * (not is_table),
        )
        return cls(
            *map(np.array, (temperature, boldest, bias, prior, margin, spread, deviation, len(labels)))
        )

    def after_drift(self, margin: float, spread: float, strangeness: float) -> float:
        """The temperature for samples with these means; that of the margin is of `bounded` ones."""
        noise = min(max(spread / float(self.spread), _SPREADS[0]), _SPREADS[1]) if self.spread else 1.0
        kept = margin / max(float(self.margin), 1e-9)
        far = min(max(strangeness / _STRANGEST, 0.0), 1.0)
        start = float(self.temperature ** (1 - far) * (self.boldest * _WHEN_STRANGEST) ** far)
        return start * _stretch(kept, len(self.prior)) * noise**_BY_SPREAD


def _stretch(kept: float, classes: int) -> float:
    """By how much the temperature grows when a drift leaves this share of the margins. With more classes
    a smaller rise takes as much confidence away."""
    return max(min(kept, 1.0), 1e-2) ** -min(1 / math.log(classes), 0.5)


def _likeliest(logits: np.ndarray, labels: np.ndarray, bias: float | np.ndarray) -> float:
    def loss(log: float) -> float:
        return -log_softmax(logits / np.exp(log) + bias, 1)[np.arange(len(labels)), labels].mean()

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES, options={"xatol": 0.01}).x))


def _bias(logits: np.ndarray, labels: np.ndarray, temperature: float) -> np.ndarray:
    bias = np.zeros(classes := logits.shape[1])
    wanted = np.bincount(labels, minlength=classes) + _BIAS_PRIOR
    for _ in range(8 * (classes <= MOST_CLASSES)):
        bias += np.log(wanted / (tempered(logits, temperature, bias).sum(0) + _BIAS_PRIOR * np.exp(bias)))
    return bias


def _matching(logits: np.ndarray, accuracy: float) -> float:
    """The temperature at which that is the mean confidence."""
    low, high = _LOG_TEMPERATURES
    for _ in range(10):
        middle = (low + high) / 2
        is_bold = tempered(logits, math.exp(middle)).max(1).mean() > accuracy
        low, high = (middle, high) if is_bold else (low, middle)
    return math.exp((low + high) / 2)


def _of_neighbours(logits: np.ndarray, labels: np.ndarray, table: np.ndarray) -> float:
    """A new row is answered much as the source's nearest rows are, so their answers stand in for a row's
    own. That tells a model which is timid everywhere, as a forest is, from one that knows its rows."""
    table = np.where(np.isfinite(table), table, np.nan).astype(float)
    scores = np.nan_to_num(Scale(quantiles(table, LEVELS)).scores(table)).astype(np.float32)
    asked = np.random.default_rng(0).permutation(len(labels))[:_ASKED]
    distances = np.square(scores).sum(1) - 2 * scores[asked] @ scores.T
    distances[np.arange(len(asked)), asked] = np.inf
    nearest = distances.argpartition(_NEIGHBOURS, 1)[:, :_NEIGHBOURS]
    stand_ins = np.log(tempered(logits[nearest], 1.0).mean(1))
    return _matching(stand_ins, np.mean(stand_ins.argmax(1) == labels[asked]))


def _of_blends(logits: np.ndarray, labels: np.ndarray) -> float:
    """A made drift that needs no pass through the model. The mean of two samples' logits has the class of
    either, and shows at which temperature the model is as confident as it is right."""
    first, second = np.random.default_rng(0).integers(len(labels), size=(2, _BLENDS))
    blends = (logits[first] + logits[second]) / 2
    found = _matching(blends, np.mean(blends.argmax(1) == np.stack([labels[first], labels[second]])))
    before, after = (margins_and_spreads(each)[:, 0].mean() for each in (logits, blends))
    return float(_OF_BLENDS * found / _stretch(after / max(before, 1e-9), logits.shape[1]))
