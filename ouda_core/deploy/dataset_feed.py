"""A data set as a feed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ouda_core.deploy.feed import SKIP_HINT, Batch, Position, choose_stream, keeps_order
from ouda_core.deploy.request import Request
from ouda_core.inputs.arrays import release_pages, settle
from ouda_core.inputs.fingerprints import digests
from ouda_core.inputs.matching import checked, conform
from ouda_core.inputs.prepare import Prepared
from ouda_core.inputs.wild import wild_notes
from ouda_core.interfaces.dataset import Samples
from ouda_core.interfaces.stream import Delivery, TargetLayout
from ouda_core.support.errors import UserError

_MOST_SEARCHED_BYTES = 1 << 26


class DatasetFeed:
    def __init__(self, request: Request, *, scoring: bool) -> None:
        """Labels are read only for `scoring`, or for a stream that orders by them."""
        loader, settings = request.loader, request.settings
        self.stream = choose_stream(request)
        self._preprocessing = loader.saved.description.preprocessing
        self._seed = loader.blueprint.seed if settings.seed is None else settings.seed
        read, stream = _read(request), self.stream.component
        if stream.needs_labels and (read.labels is None or np.any(np.asarray(read.labels) < 0)):
            lack = "no labels" if read.labels is None else "samples without a label"
            raise UserError(f"stream: `{self.stream.name}` orders by class, but the input has {lack}")
        self._samples = _conformed(
            read if scoring or stream.needs_labels else replace(read, labels=None), request
        )
        self.steps: int | None = sum(1 for _ in self._deliveries())
        self.names = self._samples.names
        self.notes = list(self._samples.notes)
        if not scoring and _sorted_by_class(read) and keeps_order(stream):
            self.notes.append(
                "The input is sorted by class, which hinders adaptation: choose another `stream`."
            )

    def _deliveries(self) -> Iterator[Delivery]:
        samples, stream = self._samples, self.stream.component
        labels = samples.labels if stream.needs_labels else None
        layout = TargetLayout(domains=np.zeros(len(samples), int), labels=labels)
        planned = stream.deliveries(layout, np.random.default_rng(self._seed))
        return (each for each in planned if len(each.rows))

    def batches(self, done: Position) -> Iterator[Batch]:
        deliveries, position = self._deliveries(), Position()
        for delivery in islice(deliveries, done.count):
            position = _after(position, self._take(delivery))
        if position != done:
            raise UserError("cannot resume, because the samples that were already answered have changed")
        for delivery in deliveries:
            taken = self._take(delivery)
            try:
                position = _after(position, taken)
                inputs = Prepared(taken.inputs, self._preprocessing).take(np.arange(len(taken)))
            except UserError as error:
                raise UserError(f"{error}\n{SKIP_HINT}") from error
            yield Batch(
                names=taken.names or (),
                inputs=inputs,
                position=position,
                labels=taken.labels,
                reset=delivery.reset,
            )

    def _take(self, delivery: Delivery) -> Samples:
        samples, rows = self._samples, delivery.rows
        names = [str(row if samples.names is None else samples.names[row]) for row in rows.tolist()]
        labels = None if samples.labels is None else samples.labels[rows]
        if not isinstance(samples.inputs, np.ndarray):
            return Samples(inputs=[samples.inputs[row] for row in rows], names=names, labels=labels)
        inputs = settle(
            np.asarray(samples.inputs)[rows],
            f"the batch that starts at sample {names[0]}",
            as_is=samples.as_is,
        )
        release_pages(samples.inputs)
        return Samples(inputs=inputs, names=names, labels=labels)


def _read(request: Request) -> Samples:
    loader = request.loader
    dataset = loader.resolver.dataset(
        request.settings.target, ("target",), loader.blueprint.reading, as_is=loader.as_is
    ).component
    options = dict(dataset.options)
    if request.skip_unreadable and "skip_unreadable" in options:
        dataset = type(dataset)(**options | {"skip_unreadable": True})
    return loader.accepted(dataset.read())


def _conformed(samples: Samples, request: Request) -> Samples:
    blueprint, skip = request.loader.blueprint, request.settings.unknown_classes == "skip"
    # A bare memory map may be larger than the memory, so its values are checked batch by batch.
    bare = isinstance(samples.inputs, np.memmap) and all(
        each is None for each in (samples.labels, samples.names, samples.columns)
    )
    shown = checked(replace(samples, inputs=samples.inputs[:1]) if bare else samples, "the input")
    fitting = conform(shown, blueprint.inputs, blueprint.classes, "the input", skip_unknown=skip)
    if not bare:
        return fitting
    array = np.asanyarray(samples.inputs)
    wild = wild_notes(array, None, None) if array.ndim == 2 and array.nbytes <= _MOST_SEARCHED_BYTES else []
    return replace(fitting, inputs=array, notes=(*fitting.notes, *wild))


def _after(position: Position, taken: Samples) -> Position:
    return position.after(ascii(taken.names).encode(), *digests(taken.inputs))


def _sorted_by_class(samples: Samples) -> bool:
    if samples.labels is None:
        return False
    classes = len(np.unique(samples.labels))
    return 1 < classes == int(np.count_nonzero(np.diff(samples.labels))) + 1 < len(samples)
