"""All that is known of a stream beside the model: its drift, its changed answers and its late labels."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields

import numpy as np
import torch
from torch import Tensor

from ouda_core.monitoring.gauge import FEWEST_SOURCE_SAMPLES, Gauge
from ouda_core.monitoring.health import Health
from ouda_core.monitoring.pending import Pending, Served
from ouda_core.monitoring.recent import Recent
from ouda_core.monitoring.verdict import Challenge, Comparison

_NAMED_COLUMNS = 5
# In compared answers, which pins the share down to a few percent.
_CHANGED_HORIZON = 100
NO_GAUGE = (
    f"Drift cannot be measured, since the model has not seen {FEWEST_SOURCE_SAMPLES} or more source samples "
    "with numbers in them. Give `source` to `wrap` or `load`, or `--source` to `ouda adapt`."
)


class Watch:
    def __init__(self) -> None:
        self.gauge: Gauge | None = None
        self.pending = Pending()
        self._begin()

    def _begin(self) -> None:
        self.samples, self.fallback = 0, False
        self.comparison, self._challenge = Comparison(), Challenge()
        self._input = self._changed = Recent()

    def see(self, samples: int, rows: np.ndarray | None, changed: np.ndarray | None) -> None:
        """Take in a batch: its rows for the gauge, and for some of its answers whether they were changed."""
        self.samples += samples
        if self.gauge and rows is not None and rows.shape[1] == len(self.gauge.centre):
            self._input = self.gauge.seen(self._input, rows)
        if changed is not None:
            self._changed = self._changed.after(changed[:, None], _CHANGED_HORIZON)

    def score(self, served: Sequence[Served], labels: np.ndarray) -> list[str]:
        """Take in late labels, and return what the user should be told."""
        answer, adapted, source = labels == np.array([each[:3] for each in served]).T
        self.comparison, before = self.comparison.after(answer, source), self.fallback
        for source_won in source[adapted != source]:
            self._challenge = self._challenge.after(won=source_won != self.fallback)
            if self._challenge.succeeds:
                self.fallback, self._challenge = not self.fallback, Challenge()
        if self.fallback == before:
            return []
        if self.fallback:
            return ["the labels show that adaptation does harm, so the source model's answers are served"]
        return ["the labels show that adaptation helps now, so its answers are served again"]

    @property
    def notes(self) -> list[str]:
        """What a result of this model must say."""
        notes = []
        if labelled := self.comparison.samples:
            notes.append(f"The model has used {labelled:,} late labels, so its answers are not unsupervised.")
        if self.fallback:
            notes.append(
                "They have shown that adaptation does harm, so the source model's answers are served."
            )
        return notes

    def health(self, columns: Sequence[str] | None) -> Health:
        each = self.gauge.drift(self._input) if self.gauge else None
        moved = {}
        if each is not None and columns and self._input.weight:
            moved = {columns[place]: float(each[place]) for place in np.argsort(-each)[:_NAMED_COLUMNS]}
        drift, scores = None if each is None else float(each.max()), self.comparison
        return Health(
            samples=self.samples,
            drift=drift,
            alarm=drift is not None and drift > 1,
            columns=moved,
            changed=min(1.0, float(self._changed.mean[0])) if self._changed.weight else 0.0,
            labelled=scores.samples,
            served_accuracy=scores.served_accuracy if scores.samples else None,
            source_accuracy=scores.source_accuracy if scores.samples else None,
            gain_interval=scores.gain_interval if scores.samples else None,
            fallback=self.fallback,
            notices=() if self.gauge else (NO_GAUGE,),
        )

    def state(self) -> dict[str, Tensor]:
        """What has come from the stream."""
        arrays = {
            "counts": np.array([self.samples, self.fallback, self._challenge.rounds]),
            "comparison": np.array(astuple(self.comparison)),
            "capital": self._challenge.capital,
            "input": self._input.packed(),
            "changed": self._changed.packed(),
            **{f"pending.{key}": value for key, value in self.pending.state().items()},
        }
        return {key: torch.from_numpy(value) for key, value in arrays.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """An empty state is that of a stream which has not begun."""
        arrays = {key: value.cpu().numpy().copy() for key, value in state.items()}
        self._begin()
        if arrays:
            self.samples, fallback, rounds = arrays["counts"].tolist()
            self.fallback, self._challenge = bool(fallback), Challenge(rounds, arrays["capital"])
            self.comparison = Comparison(*arrays["comparison"].tolist())
            self._input, self._changed = Recent.unpacked(arrays["input"]), Recent.unpacked(arrays["changed"])
        self.pending.restore(
            {
                key.removeprefix("pending."): value
                for key, value in arrays.items()
                if key.startswith("pending.")
            }
        )

    def gauge_state(self) -> dict[str, Tensor]:
        if self.gauge is None:
            return {}
        return {each.name: torch.from_numpy(getattr(self.gauge, each.name)) for each in fields(Gauge)}

    def restore_gauge(self, state: Mapping[str, Tensor]) -> None:
        self.gauge = Gauge(**{key: value.numpy() for key, value in state.items()}) if state else None
