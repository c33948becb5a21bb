"""The labelled source is shown to the monitors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from ouda_core.drift.gauge import Gauge
from ouda_core.drift.samples.witness import SampleWitness
from ouda_core.drift.table.witness import TableWitness
from ouda_core.drift.witness import FEWEST_SOURCE_SAMPLES
from ouda_core.engine.arrival import Arrival
from ouda_core.serving.monitors.drift import watched_rows
from ouda_core.serving.reliability import Reliability
from ouda_core.serving.session import Session
from ouda_core.support.rows import held

_MOST_SOURCE_NUMBERS = 2**23
# The answers to more samples would pin a temperature down no further than a drift leaves it.
_MOST_ANSWERS, _MOST_LOGITS = 8192, 2**21


class Rehearsal:
    """Takes the source batch by batch, unless the model has been through one already."""

    def __init__(self, session: Session) -> None:
        most = min(_MOST_ANSWERS, _MOST_LOGITS // len(session.engine.blueprint.classes))
        self._session, self._rows, self._outputs = session, _SourceRows(), _SourceRows(most)
        engine, drift = session.engine, session.drift
        inputs = engine.blueprint.inputs
        is_table = inputs.holds_measurements or (
            inputs.kind == "vectors" and not engine.network.has_gradients
        )
        self._kind = TableWitness if is_table else SampleWitness
        # An older file's gauge gives way, unless it is in the middle of a stream.
        self._lacks_witness = drift.witness is None or (isinstance(drift.witness, Gauge) and not drift.record)
        self.is_needed = self._lacks_witness or not session.rehearsed

    def add(self, batch: Arrival, labels: Tensor) -> None:
        if self.is_needed:
            rows, known = watched_rows(self._session.engine, batch, self._kind), labels.cpu().numpy()
            if rows.size:
                self._rows.add(rows, known)
            self._outputs.add(batch.outputs().float().cpu().numpy(), rows, known)

    def finish(self) -> None:
        if self._lacks_witness and self._rows.is_enough:
            self._find_witness()
        if self._outputs.is_enough:
            self._judge_answers()

    def _find_witness(self) -> None:
        if witness := self._kind.rehearse(*self._rows.gathered()[0]):
            # In the layout that a loaded copy has, or its products would round differently.
            stored = {name: np.array(each, order="C") for name, each in witness.state().items()}
            self._session.drift.witness = self._kind.of_state(stored)

    def _judge_answers(self) -> None:
        """The head's, so that what is found holds for any method."""
        session, engine, parts = self._session, self._session.engine, self._outputs.gathered()
        logits = np.concatenate(
            [
                engine.embed(chunk.to(engine.device), fitted=True).logits.cpu().numpy()
                for outputs, *_ in parts
                for _, chunk in held(torch.from_numpy(outputs)).chunks()
            ]
        )
        rows, labels = (np.concatenate([part[place] for part in parts]) for place in (1, 2))
        if logits.shape[1] > 1 and np.isfinite(logits.max(1)).all():
            found = Reliability.rehearse(logits, labels, rows if self._kind is TableWitness else None)
            session.calibration.fitted = asdict(found)
            session.unknown.rehearse(logits, rows)


class _SourceRows:
    """Collects the source in its order, thinned at random where it would grow too large."""

    def __init__(self, most: int = _MOST_SOURCE_NUMBERS) -> None:
        self._batches: list[list[np.ndarray]] = []
        self._most, self._random, self._share, self._count = most, np.random.default_rng(0), 1.0, 0

    def add(self, *arrays: np.ndarray) -> None:
        """Each has an entry for each sample."""
        self._keep(arrays, self._share)
        fitting = min(_MOST_SOURCE_NUMBERS // max(each[0].size for each in arrays), self._most)
        while self._count > max(fitting, 4 * FEWEST_SOURCE_SAMPLES):
            batches, self._batches, self._share, self._count = self._batches, [], self._share / 2, 0
            for batch in batches:
                self._keep(batch, 0.5)

    def _keep(self, arrays: Sequence[np.ndarray], share: float) -> None:
        if (kept := self._random.random(len(arrays[0])) < share).any():
            self._batches.append([each[kept] for each in arrays])
            self._count += int(kept.sum())

    @property
    def is_enough(self) -> bool:
        return self._count >= FEWEST_SOURCE_SAMPLES

    def gathered(self) -> list[list[np.ndarray]]:
        """The arrays, joined for each shape of the first: texts come in several lengths."""
        alike = defaultdict(list)
        for batch in self._batches:
            alike[batch[0].shape[1:]].append(batch)
        return [list(map(np.concatenate, zip(*each, strict=True))) for each in alike.values()]
