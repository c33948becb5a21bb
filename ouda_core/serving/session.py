"""A model at work. Whatever is raised in a step or in `learn`, Ctrl-C too, leaves no trace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ouda_core.drift.witness import Record
from ouda_core.engine.arrival import Arrival, classes_of
from ouda_core.engine.engine import Engine
from ouda_core.engine.forking import as_fitted, forked
from ouda_core.engine.loop import Outcome
from ouda_core.engine.undo import Mark
from ouda_core.interfaces.state import under, within
from ouda_core.networks.table import row_bytes
from ouda_core.serving.health import Health
from ouda_core.serving.monitors.calibration import Calibration
from ouda_core.serving.monitors.changes import Changes
from ouda_core.serving.monitors.drift import NO_WITNESS, Drift
from ouda_core.serving.monitors.estimate import Estimate
from ouda_core.serving.monitors.fallback import MEASURES, Fallback
from ouda_core.serving.monitors.monitor import Answered, ByModel, Labelled, Monitor, Streams
from ouda_core.serving.monitors.scores import Scores
from ouda_core.serving.monitors.shares import Shares
from ouda_core.serving.monitors.unknown import Unknown
from ouda_core.serving.outlook import LiveOutlook
from ouda_core.serving.pending import Pending, Served

Ids = Sequence[str | None]
"""One for each sample. What was served is kept under each that is not None."""


@dataclass(frozen=True)
class Response:
    outcome: Outcome
    """What the method did, whichever model's answer is served."""
    logits: Tensor
    notices: list[str]
    unknown: Callable[[], np.ndarray]
    """Computes each sample's score. Ask before the next step."""

    @cached_property
    def probabilities(self) -> Tensor:
        return self.logits.softmax(1).cpu()


class Session:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.pending = Pending()
        self.drift, self.scores, self.fallback = Drift(), Scores(), Fallback()
        self.changes = changes = Changes()
        self.unknown = Unknown(self.drift)
        self.calibration = Calibration(self.unknown)
        self._shares = Shares(self.drift, self.calibration)
        self._estimate = Estimate(self.drift, changes, self.unknown, self.calibration, self._shares)
        # Each may read those before it, which have then seen the batch.
        self._monitors: dict[str, Monitor] = {
            "drift": self.drift,
            "changes": changes,
            "calibration": self.calibration,
            "shares": self._shares,
            "unknown": self.unknown,
            "estimate": self._estimate,
            "scores": self.scores,
            "fallback": self.fallback,
        }

    @contextmanager
    def step(
        self, batch: Arrival, ids: Ids | None = None, *, with_source: bool = False
    ) -> Iterator[Response]:
        """Adapt to a batch and answer it. The step stands only if the caller's block ends well too.

        `with_source` says that the caller will ask for the source model's answer. A sample that has come
        before under its id is answered on its own, and neither the method nor a monitor sees it again.
        """
        if ids is None or batch.inputs is None:
            with self._adapt(batch, ids, with_source) as reply:
                yield reply
            return
        first, digests, told = self.pending.first_deliveries(ids, row_bytes(batch.inputs))
        alone = self.engine.answer(batch, fitted=self.fallback.is_on) if told else None
        if alone:
            unknown = partial(self.unknown.scores, Answered.of(self.engine, batch, alone, alone.logits))
        if alone and not len(first):
            yield Response(alone, alone.logits, told, unknown)
            return
        part = self.engine.receive(batch.inputs[first]) if alone else batch
        with self._adapt(part, [ids[each] for each in first], with_source) as reply:
            self.pending.note_delivered(digests)
            if alone:
                logits = alone.logits.clone()
                logits[first] = reply.logits
                reply = replace(reply, logits=logits, notices=reply.notices + told, unknown=unknown)
            yield reply

    @contextmanager
    def _adapt(self, batch: Arrival, ids: Ids | None, with_source: bool) -> Iterator[Response]:
        engine, records = self.engine, self.records
        with self._transaction(batch) as mark:
            outcome = engine.step(batch, mark)
            if with_source or ids is not None:
                batch.source_classes()
            logits = batch.source_logits() if self.fallback.is_on else outcome.logits
            answered = Answered.of(engine, batch, outcome, logits)
            if not outcome.undone:
                for monitor in self._monitors.values():
                    monitor.see(answered)
            else:  # A step whose numbers were not finite is undone, and leaves no trace but its ids.
                self.return_to(records)
            notices = [notice.message for _, notice in outcome.notices]
            if ids is not None:
                notices += self.pending.add(self._entries(ids, answered, outcome, logits))
            yield Response(outcome, logits, notices, partial(self.unknown.scores, answered))

    @property
    def is_at_rest(self) -> bool:
        """Whether the method waits for a drift, and its own answers are served."""
        return self.engine.live.waiting and not self.fallback.is_on

    def show_each(self, answered: Answered, streams: Streams) -> None:
        """Let the monitors see a step that streams at rest have shared."""
        for name, monitor in self._monitors.items():
            for records, after in zip(streams.records, monitor.see_each(answered, streams), strict=False):
                records[name] = after

    def _tell_the_method(self) -> None:
        if (found := self.drift.finding()) and self.calibration.fitted:
            outlook = LiveOutlook(found.alarm, self.calibration, self._shares, self.unknown)
            found = replace(found, outlook=outlook)
        self.engine.live.model.drift = found

    def _entries(
        self, ids: Ids, answered: Answered, outcome: Outcome, logits: Tensor
    ) -> Iterator[tuple[str, Served]]:
        batch, forecasts = answered.batch, self._estimate.forecasts(answered)
        kept = [each.cpu().numpy() for each in self.engine.remember(outcome, batch)]
        classes = np.c_[answered.served, classes_of(outcome.logits), batch.source_classes()].tolist()
        logs = (
            torch.stack([logits, outcome.logits, batch.source_logits()], 1)
            .log_softmax(2)
            .half()
            .cpu()
            .numpy()
        )
        for row, (name, (served, adapted, source)) in enumerate(zip(ids, classes, strict=True)):
            if name is not None:
                own = tuple(each[row].copy() for each in kept)
                yield name, Served(served, adapted, source, own, logs[row].copy(), forecasts[row].copy())

    def learn(self, ids: Sequence[str], labels: Sequence[int]) -> list[str]:
        """The one door for target labels. Returns what the user should be told."""
        found, notices = self.pending.find(ids)
        if not found:
            return notices
        places, served = zip(*found.values(), strict=True)
        known = np.array(labels)[list(places)]
        kept = [
            torch.from_numpy(np.stack(rows)) for rows in zip(*(each.kept for each in served), strict=True)
        ]
        in_order = [found[name] for name in self.pending.in_order(found)]
        labelled = _labelled(
            [each for _, each in in_order], np.array([labels[place] for place, _ in in_order])
        )
        with self._transaction() as mark:
            notices += self.engine.learn(kept, torch.from_numpy(known), mark)
            self.pending.close(found)
            return notices + [told for monitor in self._monitors.values() for told in monitor.learn(labelled)]

    @contextmanager
    def _transaction(self, batch: Arrival | None = None) -> Iterator[Mark]:
        """The monitors meet a step's `batch` first, as it depends on the alarm what the step can change."""
        mark, records = None, self.records
        self.pending.mark()
        try:
            if batch is not None:
                for monitor in self._monitors.values():
                    monitor.meet(self.engine, batch)
                self._tell_the_method()
            yield (mark := self.engine.mark(for_step=batch is not None))
        except BaseException:
            if mark:
                self.engine.undo(mark)
            self.pending.undo()
            self.return_to(records)
            raise

    @property
    def records(self) -> dict[str, Record]:
        return {name: monitor.record for name, monitor in self._monitors.items()}

    def return_to(self, records: Mapping[str, Record]) -> None:
        for name, monitor in self._monitors.items():
            monitor.record = records.get(name, {})
        self._tell_the_method()

    @property
    def served(self) -> Engine:
        """The model whose answers are served, to ask or to export, and not to step."""
        return as_fitted(self.engine) if self.fallback.is_on else self.engine

    def answer(self, batch: Arrival) -> Tensor:
        """Each sample's probabilities on its own, by the model that is being served. Changes nothing."""
        logits = batch.source_logits() if self.fallback.is_on else self.engine.answer(batch).logits
        return logits.softmax(1).cpu()

    def health(self) -> Health:
        reports = [monitor.report(self.engine) for monitor in self._monitors.values()]
        notices = tuple(notice for report in reports for notice in report.pop("notices", ()))
        return Health(
            notices=notices, **{field: each for report in reports for field, each in report.items()}
        )

    @property
    def rehearsed(self) -> dict[str, np.ndarray]:
        """What the monitors have taken from the source, beside the witness."""
        monitors = self._monitors.items()
        return {f"{name}.{key}": each for name, monitor in monitors for key, each in monitor.fitted.items()}

    @rehearsed.setter
    def rehearsed(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, monitor in self._monitors.items():
            start = f"{name}."
            monitor.fitted = {
                key.removeprefix(start): each for key, each in arrays.items() if key.startswith(start)
            }

    @property
    def notes(self) -> list[str]:
        """What any result of this model must say."""
        method, notes = (
            self.engine.blueprint.method,
            [note for each in self._monitors.values() for note in each.notes],
        )
        if method.waits_for_drift and self.drift.witness is None:
            notes.append(f"`{method.label}` waits for a drift, and so will not adapt. {NO_WITNESS}")
        return notes

    def reset(self) -> None:
        """Return to the model as fitted, before any stream."""
        self.engine.reset()
        self.pending.restore({})
        self.return_to({})

    def fork(self) -> "Session":
        twin = Session(forked(self.engine))
        twin.drift.witness, twin.fallback.measure = self.drift.witness, self.fallback.measure
        for name, monitor in self._monitors.items():
            twin._monitors[name].fitted = monitor.fitted
        twin.pending.restore(self.pending.state())
        twin.return_to(self.records)
        return twin

    def state(self) -> dict[str, Tensor]:
        """All that changes on the stream. The engine's tensors are the live ones."""
        state = self.engine.state()
        for name, record in (self.records | {"pending": self.pending.state()}).items():
            state |= under(name, {key: torch.tensor(value) for key, value in record.items()})
        return state | {"fallback_by": torch.tensor(MEASURES.index(self.fallback.measure))}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        def record(name: str) -> dict[str, np.ndarray]:
            return {key: value.cpu().numpy().copy() for key, value in within(name, state).items()}

        self.engine.restore(state)
        self.pending.restore(record("pending"))
        self.fallback.measure = MEASURES[int(state.get("fallback_by", 0))]
        self.return_to({name: record(name) for name in self._monitors})


def _labelled(served: Sequence[Served], labels: np.ndarray) -> Labelled:
    right = ByModel(*(labels == np.array([each[:3] for each in served]).T))
    if any(each.forecast is None for each in served):
        return Labelled(labels, right, None, None)
    logs, forecasts = (np.array(each, float) for each in zip(*(each[4:] for each in served), strict=True))
    return Labelled(labels, right, ByModel(*np.exp(logs).swapaxes(0, 1)), forecasts)
