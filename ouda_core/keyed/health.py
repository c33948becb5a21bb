"""The record that `Fleet.health` returns."""

import json
from dataclasses import asdict, dataclass

from ouda_core.serving.health import Health


@dataclass(frozen=True, kw_only=True)
class FleetHealth:
    """How a fleet is doing."""

    keys: int
    """How many it has seen."""
    samples: int
    """Answered so far, for all keys together."""
    alarms: int
    """How many keys have their alarm on."""
    worst: dict[str, Health]
    """The keys with an alarm and then those with the most drift, the worst first."""

    def to_json(self) -> str:
        """The record as one line of JSON."""
        return json.dumps(asdict(self))
