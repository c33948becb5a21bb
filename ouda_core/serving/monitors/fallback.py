"""Have late labels shown that the source model's answers are the better ones to serve?"""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from ouda_core.engine.engine import Engine
from ouda_core.serving.monitors.monitor import Labelled, Monitor
from ouda_core.serving.quality import log_losses
from ouda_core.support.errors import UserError

Measure = Literal["accuracy", "log_loss"]
MEASURES: tuple[Measure, ...] = get_args(Measure)
RISK = 0.05
"""Of ever switching to a model that is no better."""
# The other model's supposed share of the wins: from a slight lead to a rout.
_LEADS = np.array([0.6, 0.75, 0.9])
# Half of the stake is bet within three times this many disagreements, and the rest ever more slowly.
_EARLY = 10
# A log loss that is lower by this, a probability seven times as high, wins a whole round.
_WHOLE_WIN = 2.0


@dataclass(frozen=True)
class Challenge:
    """A sequential test that the model which is not being served is the better one.

    It bets on that model at each sample that the two did not answer equally well. The bets start at
    every such sample, from one stake of 1, so a late change is still found. By Ville's inequality, the
    capital ever reaches 1 / RISK with a chance of at most RISK if the model is never the better one.
    """

    rounds: int = 0
    capital: np.ndarray = field(default_factory=lambda: np.zeros_like(_LEADS))

    def after(self, lead: float) -> "Challenge":
        """`lead` is that model's on one sample, from -1 for a loss to 1 for a win."""
        stake = _unstaked(self.rounds) - _unstaked(self.rounds + 1)
        return Challenge(self.rounds + 1, (self.capital + stake) * (1 + (2 * _LEADS - 1) * lead))

    @property
    def succeeds(self) -> bool:
        return float(self.capital.mean()) + _unstaked(self.rounds) >= 1 / RISK


def _unstaked(rounds: int) -> float:
    return (1 + rounds / _EARLY) ** -0.5


class Fallback(Monitor):
    measure: Measure = "accuracy"

    @property
    def is_on(self) -> bool:
        return bool(self.record.get("on", False))

    def judge_by(self, measure: Measure) -> None:
        """The test starts anew, and until it succeeds the same model is served."""
        if measure not in MEASURES:
            raise UserError(f"fallback_by: it must be `accuracy` or `log_loss`, not {measure!r}")
        if measure != self.measure:
            self.measure, self.record = measure, {"on": np.array(True)} if self.is_on else {}

    def _source_leads(self, labelled: Labelled) -> np.ndarray:
        if self.measure == "accuracy":
            return labelled.right.source.astype(float) - labelled.right.adapted
        if not (given := labelled.probabilities):
            return np.zeros(0)
        saved = log_losses(given.adapted, labelled.labels) - log_losses(given.source, labelled.labels)
        return (saved / _WHOLE_WIN).clip(-1, 1)

    def learn(self, labelled: Labelled) -> list[str]:
        record, on, leads = self.record, (before := self.is_on), self._source_leads(labelled)
        challenge = Challenge(int(record["rounds"]), record["capital"]) if "rounds" in record else Challenge()
        for lead in leads[leads != 0]:
            challenge = challenge.after(-lead if on else lead)
            if challenge.succeeds:
                on, challenge = not on, Challenge()
        self.record = {"on": np.array(on), "rounds": np.array(challenge.rounds), "capital": challenge.capital}
        if on == before:
            return []
        if on:
            return ["the labels show that adaptation does harm, so the source model's answers are served"]
        return ["the labels show that adaptation helps now, so its answers are served again"]

    def report(self, engine: Engine) -> dict[str, Any]:
        return {"fallback": self.is_on}

    @property
    def notes(self) -> list[str]:
        harm = "They have shown that adaptation does harm, so the source model's answers are served."
        return [harm] * self.is_on
