"""How accurate are the recent answers?"""

from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ouda_core.engine.engine import Engine
from ouda_core.serving.monitors.calibration import Calibration
from ouda_core.serving.monitors.changes import Changes
from ouda_core.serving.monitors.drift import Drift
from ouda_core.serving.monitors.monitor import Answered, Labelled, Monitor
from ouda_core.serving.monitors.shares import Mix, Shares
from ouda_core.serving.monitors.unknown import Unknown
from ouda_core.serving.quality import dependence

NO_REHEARSAL = (
    "The accuracy, the classes' shares and unknown samples cannot be estimated, since the model's answers "
    "to its source are not known. Give `source` to `wrap` or `load`, or `--source` to `ouda adapt`."
)
_BEYOND = "The accuracy cannot be estimated: the input is too far from the source. Late labels would show it."
_REACH = NormalDist().inv_cdf(0.95)
# Beyond this share of the source's margins, or these deviations of strangeness, no estimate has been tried.
_LEAST_MARGIN, _MOST_STRANGENESS = 0.2, 3.0
# Deviations of the accuracy's log odds: under an alarm, for a method that descends and so grows sure of
# its own errors, for each deviation of strangeness, and beyond those limits.
_UNDER_ALARM, _DESCENDING, _PER_STRANGENESS, _UNTRIED = 0.2, 0.5, 0.5, 2.0
# The mix of classes is misjudged at least this often.
_LEAST_DOUBT = 0.05
# So many labels are kept. Their weight falls to a third over so many samples, behind the latest of them.
_LABELS, _LABEL_HORIZON = 500, 500
# In samples. Labels much older than this show only the half of the estimate's error that lasts.
_STALE = 2000
_FEWEST_LABELS = 10
# No variance is taken nearer to 0 or 100% than this.
_EDGE = 0.005


class Estimate(Monitor):
    """The mean calibrated probability of the answers. Late labels show its error, which is taken off."""

    def __init__(
        self, drift: Drift, changes: Changes, unknown: Unknown, calibration: Calibration, shares: Shares
    ) -> None:
        super().__init__()
        self._changes = changes
        self._drift, self._unknown, self._calibration, self._shares = drift, unknown, calibration, shares

    def forecasts(self, answered: Answered) -> np.ndarray:
        """For each sample, the chance that its answer is right (-1 if unknown), its number, and the alarm."""
        count, samples = len(answered.answers), self._changes.samples
        rows = np.full((count, 3), -1.0)
        rows[:, 1], rows[:, 2] = np.arange(samples - count, samples), answered.alarm
        if self._shares.record:
            plain, mix = self._shares.probabilities(answered), self._shares.mix()
            moved = plain * mix.odds / (plain @ mix.odds)[:, None]
            rows[:, 0] = (plain + mix.belief * (moved - plain))[np.arange(count), answered.answers]
        return rows

    def learn(self, labelled: Labelled) -> list[str]:
        if labelled.forecasts is not None and (known := labelled.forecasts[:, 0] >= 0).any():
            rows = labelled.forecasts[known]
            rows[:, 0] = labelled.right.served[known] - rows[:, 0]
            rows = np.vstack([self.record.get("surprises", rows[:0]), rows])
            self.record = {"surprises": rows[rows[:, 1].argsort(kind="stable")][-_LABELS:]}
        return []

    def report(self, engine: Engine) -> dict[str, Any]:
        nothing = {"estimated_accuracy": None, "estimated_interval": None}
        if not self._shares.record:
            lacks = not self._calibration.fitted and self._drift.witness is not None
            return nothing | {"notices": (NO_REHEARSAL,) * lacks}
        mix, alarm, strangeness = self._shares.mix(), self._drift.alarm, self._unknown.strangeness
        untried = alarm and (self._calibration.margin_kept < _LEAST_MARGIN or strangeness > _MOST_STRANGENESS)
        accuracy = mix.accuracies[0] + mix.belief * (mix.accuracies[1] - mix.accuracies[0])
        variance = self._variance(engine, mix, accuracy, untried=untried)
        shift, left, labels = self._from_labels(accuracy, variance, alarm)
        if untried and labels < _FEWEST_LABELS:
            return nothing | {"notices": (_BEYOND,)}
        accuracy = min(max(accuracy + shift, 0.0), 1.0)
        sure, square = self._shares.recent.mean[:2]
        chance = max(sure - square, _spread(accuracy) / 2) / self._shares.independent
        reach = _REACH * (left + chance) ** 0.5 / _spread(accuracy)
        low, high = expit(logit(np.clip(accuracy, _EDGE, 1 - _EDGE)) + np.array([-reach, reach]))
        if alarm and not engine.blueprint.method.adapts and labels < _FEWEST_LABELS:
            # A drift that nothing corrects can crowd the answers into a few classes, as a new mix would.
            low = min(low, low * mix.at_source_shares / max(accuracy, _EDGE))
        return {
            "estimated_accuracy": 100 * accuracy,
            "estimated_interval": (100 * float(min(low, accuracy)), 100 * float(max(high, accuracy))),
        }

    def _variance(self, engine: Engine, mix: Mix, accuracy: float, *, untried: bool) -> float:
        """Of the estimate's error without labels, apart from chance."""
        method, alarm = engine.blueprint.method, self._drift.alarm
        deviations = (
            float(self._calibration.fitted["deviation"]),
            _UNDER_ALARM * alarm,
            _DESCENDING * (method.descends and not engine.live.waiting),
            _PER_STRANGENESS * min(max(self._unknown.strangeness, 0), 1),
            _UNTRIED * untried,
        )
        doubt = max(mix.belief * (1 - mix.belief), _LEAST_DOUBT)
        of_mix = doubt * (mix.accuracies[1] - mix.accuracies[0]) ** 2
        return float(np.square(deviations).sum() * _spread(accuracy) ** 2 + of_mix)

    def _from_labels(self, accuracy: float, variance: float, alarm: bool) -> tuple[float, float, float]:
        """What to add to the estimate, the variance that is left, and what the labels are worth in number."""
        rows = self.record.get("surprises", np.empty((0, 3)))
        surprises, numbers = rows[rows[:, 2] == alarm, :2].T
        if not len(numbers):
            return 0.0, variance, 0.0
        weights = np.exp((numbers - numbers[-1]) / _LABEL_HORIZON)
        mean, labels = np.average(surprises, weights=weights), weights.sum() ** 2 / (weights @ weights)
        labels /= dependence(surprises)
        noise = (labels * np.average((surprises - mean) ** 2, weights=weights) + 4 * _spread(accuracy)) / (
            (labels + 4) * labels
        )
        # Labels that are further off than the interval allows show a change that it could not foresee.
        variance = max(variance, mean**2 - _REACH**2 * noise)
        lasting = (1 + np.exp((numbers[-1] - self._changes.samples) / _STALE)) / 2
        gain = lasting * variance / (variance + noise)
        return float(gain * mean), float(variance * (1 - lasting * gain)), float(labels)


def _spread(accuracy: float) -> float:
    """The variance of one answer's being right, which is also the slope of accuracy against its log odds."""
    return max(accuracy * (1 - accuracy), _EDGE)
