"""What is the recent mix of classes, once the model's confusions are undone?"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ouda_core.drift.recent import Recent
from ouda_core.drift.witness import Record
from ouda_core.engine.engine import Engine
from ouda_core.serving.monitors.calibration import Calibration
from ouda_core.serving.monitors.drift import Drift
from ouda_core.serving.monitors.monitor import HORIZON, Answered, Monitor, Streams
from ouda_core.serving.reliability import MOST_CLASSES, tempered

# The cells hold about this many sums. Confidence is cut into at most so many levels, between these log odds.
_SUMS, _MOST_LEVELS, _LOG_ODDS = 600, 16, (0.0, 5.0)
# Of a large batch only so many of the last samples have any weight, and they are taken in pieces.
_REMEMBERED, _PIECE = 32 * HORIZON, 512
_ROUNDS, _CLOSE = 40, 1e-4
# In log likelihood, beyond the half for each class that chance gives: a new mix is then as likely as none.
_EVIDENCE = 2.5
# A share has clearly changed if it has moved by this much, and by so many standard errors.
# Under an alarm it takes twice as much, since a drift favours some classes too.
_CLEAR, _CHANCE = 0.15, 3.0


class Mix(NamedTuple):
    shares: np.ndarray
    odds: np.ndarray
    """What multiplies each class's probability if the classes' shares are all that has changed."""
    belief: float
    """From 0 to 1, that they are."""
    accuracies: tuple[float, float]
    """Of the recent answers, without those odds and with them."""
    at_source_shares: float
    """The highest accuracy that the answers allow if the classes' shares have not changed."""


class Shares(Monitor):
    """Sums the calibrated probabilities in cells, by the answer and how sure it was, so that it keeps no
    sample. The shares are the likeliest ones (Saerens, Latinne and Decaestecker, 2002)."""

    def __init__(self, drift: Drift, calibration: Calibration) -> None:
        super().__init__()
        self._drift, self._calibration = drift, calibration

    def probabilities(self, answered: Answered) -> np.ndarray:
        temperature = self._calibration.temperature(answered.alarm)
        return tempered(answered.logits, temperature, self._calibration.fitted["bias"])

    def measure(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """The answer's probability and its square; then the probabilities, in the place of their cell."""
        (count, classes), places = probabilities.shape, np.arange(len(answers))
        levels, sure = _levels(classes), probabilities[places, answers]
        rows = np.zeros((count, 2 + classes * max(classes * len(levels), 1)))
        rows[:, 0], rows[:, 1] = sure, sure * sure
        cells = answers * len(levels) + levels[1:].searchsorted(sure)
        rows[:, 2:].reshape(count, -1, classes)[places, cells * bool(len(levels))] = probabilities
        return rows

    def see(self, answered: Answered) -> None:
        if not self._calibration.fitted:
            return
        probabilities, count = self.probabilities(answered), len(answered.answers)
        for start in range(max(count - _REMEMBERED, 0), count, _PIECE):
            piece = slice(start, start + _PIECE)
            self.record = _after(self.record, self.measure(probabilities[piece], answered.answers[piece]))

    def see_each(self, answered: Answered, streams: Streams) -> Sequence[Record]:
        if not self._calibration.fitted:
            return ()
        temperatures = np.empty((len(answered.answers), 1))
        own = np.repeat(self._calibration.temperatures(streams), list(map(len, streams.rows)))
        temperatures[[row for rows in streams.rows for row in rows], 0] = own
        probabilities = tempered(answered.logits, temperatures, self._calibration.fitted["bias"])
        return streams.after("shares", _after, self.measure(probabilities, answered.answers))

    @property
    def recent(self) -> Recent:
        return Recent.within(self.record, "recent")

    @property
    def independent(self) -> float:
        """What the recent samples are worth, where neighbours are alike in how sure their answers are."""
        recent = self.recent
        variance, steps = recent.mean[1] - recent.mean[0] ** 2, Recent.within(self.record, "steps").mean[0]
        unlike = min(steps / (2 * variance), 1) if variance > 1e-9 else 1
        return max(float(recent.samples * unlike / (2 - unlike)), 1.0)

    def mix(self) -> Mix:
        recent, known = self.recent, self._calibration.reliability
        classes, plain = len(known.prior), float(recent.mean[0])
        cells = recent.mean[2:].reshape(-1, classes)
        if len(cells) == 1:
            return Mix(cells[0], np.ones(classes), 0.0, (plain, plain), plain)
        answers = np.arange(len(cells)) // (len(cells) // classes)
        filled = cells.sum(1) > 1e-12
        cells, answers = cells[filled], answers[filled]
        masses, own = cells.sum(1), (np.arange(len(cells)), answers)
        odds = _likeliest(cells / masses[:, None], masses, known.prior) / known.prior
        moved = cells * odds * (masses / (cells @ odds))[:, None]
        samples = 1 / (1 / self.independent + 1 / known.samples)
        evidence = samples * masses @ np.log(cells @ odds / masses) - (classes - 1) / 2
        belief = float(expit(evidence - _EVIDENCE) * self._drift.by_classes)
        shares = (1 - belief) * cells.sum(0) + belief * moved.sum(0)
        most = np.minimum(np.bincount(answers, cells[own], classes), known.prior).sum()
        return Mix(shares, odds, belief, (plain, float(moved[own].sum())), float(most))

    def report(self, engine: Engine) -> dict[str, Any]:
        if not self.record:
            return {"class_shares": None}
        shares, names, before = self.mix().shares, engine.blueprint.classes, self._calibration.fitted["prior"]
        most = int((shares - before).argmax())
        chance = _CHANCE * (before[most] * (1 - before[most]) / self.independent) ** 0.5
        notice = (
            f"The mix of classes has changed: `{names[most]}` is about {shares[most]:.0%} of the recent "
            f"samples, against {before[most]:.0%} of the source."
        )
        return {
            "class_shares": dict(zip(names, shares.tolist(), strict=True)),
            "notices": (notice,)
            * bool(shares[most] - before[most] > max(_CLEAR * (1 + self._drift.alarm), chance)),
        }


def _after(record: Record, rows: np.ndarray) -> Record:
    sure = rows[..., :1]
    steps = sure - np.concatenate([record.get("last", sure[0]).reshape(sure[:1].shape), sure[:-1]])
    return {
        "recent": Recent.within(record, "recent").after(rows, HORIZON).packed(),
        "steps": Recent.within(record, "steps").after(steps * steps, HORIZON).packed(),
        "last": sure[-1].copy(),
    }


@lru_cache(maxsize=8)
def _levels(classes: int) -> np.ndarray:
    """The lower edges of the levels of confidence. None for classes that are too many for cells."""
    count = np.clip(_SUMS // classes**2, 1, _MOST_LEVELS) * (classes <= MOST_CLASSES)
    return expit(np.linspace(*_LOG_ODDS, count))


def _likeliest(probabilities: np.ndarray, masses: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Expectation-maximisation, with longer steps while they help, since for a weak model it crawls."""
    ratios, shares, stride = probabilities / prior, prior, 1.0
    fits = ratios @ shares
    for _ in range(_ROUNDS):
        slopes = (masses / fits) @ ratios
        if (most := slopes.max()) < 1 + _CLOSE:
            break
        trial = np.maximum(shares * (slopes / most) ** stride, 1e-6 * prior)
        trial_fits = ratios @ (trial := trial / trial.sum())
        if masses @ np.log(trial_fits / fits) > 0:
            shares, fits, stride = trial, trial_fits, 2 * stride
        elif stride == 1:
            break
        else:
            stride = max(stride / 4, 1)
    return shares
