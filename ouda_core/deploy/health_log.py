"""The health of a job's model, written down as the job goes. docs/monitoring.md has the format."""

import json
from dataclasses import asdict, dataclass, field

from ouda_core.deploy.answers import Answers
from ouda_core.engine.engine import Engine
from ouda_core.inputs.classes import listing
from ouda_core.serving.health import Health
from ouda_core.support.versions import HEALTH_FORMAT

# An alarm's end is told only below this, so that a drift at the limit does not fill the terminal.
_CALM = 0.8
_MOST_NOTICES = 20


def header(engine: Engine, **more: object) -> str:
    blueprint = engine.blueprint
    about = {"method": blueprint.method.label, "classes": blueprint.classes, "reading": blueprint.reading}
    return json.dumps({"format": HEALTH_FORMAT, **about, **more}) + "\n"


@dataclass
class HealthLog:
    """All counts are of the job's answers."""

    logged: int = 0
    under_alarm: int = 0
    first_alarm: int | None = None
    alarm_told: bool = False
    notices: list[str] = field(default_factory=list)
    """Since the last line."""

    told: list[str] = field(default_factory=list)
    """The beginnings of the notices of `health` that the job has passed on. Their figures keep changing."""

    def untold(self, health: Health) -> list[str]:
        """With no source they only say what is missing, and wait for the summary."""
        kinds = {each.partition(":")[0]: each for each in health.notices if health.drift is not None}
        fresh = [kind for kind in kinds if kind not in self.told]
        self.told += fresh
        return [kinds[kind] for kind in fresh]

    def note(self, message: str) -> None:
        self.notices += [message] if len(self.notices) < _MOST_NOTICES else []

    def look(self, health: Health, step: int, answers: Answers) -> tuple[str, str | None]:
        """The next line, and what to tell the user at once."""
        answered, counts = answers.total("answers"), answers.counts
        self.under_alarm += health.alarm * (answered - self.logged)
        self.first_alarm = self.first_alarm or (answered if health.alarm else None)
        record = vars(health) | {
            "notices": self.notices,
            "step": step,
            "answered": answered,
            "answers_changed": answers.total("lost"),
            "predicted": (counts["answers"] - counts["lost"] + counts["gained"]).tolist(),
        }
        self.logged, self.notices = answered, []
        return json.dumps(record) + "\n", self._news(health)

    def _news(self, health: Health) -> str | None:
        told, self.alarm_told = (
            self.alarm_told,
            health.alarm or (self.alarm_told and (health.drift or 0) > _CALM),
        )
        if self.alarm_told and not told:
            return f"alarm: the input has drifted to {health.drift:.1f} times the limit{where(health)}"
        return "the input is like the source again" if told and not self.alarm_told else None

    def saved(self) -> dict[str, object]:
        return asdict(self)

    def summary(self, health: Health) -> list[str]:
        estimate = []
        if health.estimated_interval:
            low, high = health.estimated_interval
            estimate.append(
                f"The accuracy of the latest answers is estimated at {health.estimated_accuracy:.0f}%, "
                f"and probably lies between {low:.0f} and {high:.0f}."
            )
        return [*self._alarms(health), *estimate, *health.notices]

    def _alarms(self, health: Health) -> list[str]:
        if health.drift is None:
            return []
        if self.first_alarm is None:
            return [f"No alarm: the input's drift ended at {health.drift:.1f}, where 1 is the limit."]
        return [
            f"The alarm first rose within {self.first_alarm:,} answers, and was on for "
            f"{self.under_alarm / max(self.logged, 1):.0%} of the job. "
            f"The input's drift ended at {health.drift:.1f}, where 1 is the limit{where(health)}."
        ]


def where(health: Health) -> str:
    moved = [name for name, drift in health.columns.items() if drift > 1]
    return f", most in the columns {listing(moved)}" if moved else ""
