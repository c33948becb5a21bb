"""`health()` as Prometheus metrics."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args

from ouda_core.interfaces.finding import Cause
from ouda_core.keyed.health import FleetHealth

if TYPE_CHECKING:
    from prometheus_client.core import Metric

    from ouda_core.adapter import Adapter
    from ouda_core.fleet import Fleet

_COUNTERS = ("samples", "labelled", "fleet_samples")
_ENTRY_LABELS = {"columns": "column", "class_shares": "class"}


class HealthCollector:
    """Gives the library `prometheus-client` each field of `health()`, as of each scrape.

    A field becomes the gauge `ouda_<field>`, in the same unit, and is absent while it is None. The counts
    are `ouda_samples_total` and `ouda_labelled_total`. An interval has the label `bound`, and `ouda_cause` is
    1 under the label of the present `cause`.

    Args:
        watched: An adapter, or a mapping of them, whose names become the label `key`. The mapping may
            change later. A `Fleet` gives `ouda_fleet_keys`, `ouda_fleet_alarms` and
            `ouda_fleet_samples_total`, and the rest for its ten worst keys, so that the series stay few.

    Examples:
        >>> import torch
        >>> from prometheus_client import CollectorRegistry
        >>> from ouda_core import Adapter, HealthCollector
        >>> adapter, registry = Adapter.wrap(torch.nn.Sequential(torch.nn.Linear(4, 3))), CollectorRegistry()
        >>> registry.register(HealthCollector({"door": adapter}))
        >>> probabilities = adapter.step(torch.ones(5, 4))
        >>> registry.get_sample_value("ouda_samples_total", {"key": "door"})
        5.0
    """

    def __init__(self, watched: "Adapter | Fleet | Mapping[Any, Adapter]") -> None:
        self._watched = watched

    def collect(self) -> "list[Metric]":
        from prometheus_client.core import Metric

        families: dict[str, Metric] = {}
        for name, labels, value in self._readings():
            kind, suffix = ("counter", "_total") if name in _COUNTERS else ("gauge", "")
            if name not in families:
                families[name] = Metric(f"ouda_{name}", f"`{name}`, from ouda's health().", kind)
            families[name].add_sample(f"ouda_{name}{suffix}", labels, float(value))
        return list(families.values())

    def _readings(self) -> Iterator[tuple[str, dict[str, str], float]]:
        if isinstance(self._watched, Mapping):
            for key, adapter in list(self._watched.items()):
                yield from _readings(adapter.health(), {"key": str(key)})
        elif isinstance(health := self._watched.health(), FleetHealth):
            yield from (
                (f"fleet_{name}", {}, getattr(health, name)) for name in ("keys", "alarms", "samples")
            )
            for key, worst in health.worst.items():
                yield from _readings(worst, {"key": key})
        else:
            yield from _readings(health, {})


def _readings(health: Any, labels: dict[str, str]) -> Iterator[tuple[str, dict[str, str], float]]:
    for name in (each.name for each in fields(health)):
        value = getattr(health, name)
        if name == "cause":
            yield from ((name, labels | {"cause": each}, each == value) for each in get_args(Cause))
        elif name.endswith("_interval") and value:
            yield name, labels | {"bound": "low"}, value[0]
            yield name, labels | {"bound": "high"}, value[1]
        elif isinstance(value, Mapping):
            label = _ENTRY_LABELS.get(name, "name")
            yield from ((name, labels | {label: entry}, each) for entry, each in value.items())
        elif isinstance(value, int | float):
            yield name, labels, value
