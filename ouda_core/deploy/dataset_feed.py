"""A data set as a feed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ouda_core.deploy.feed import SKIP_HINT, Batch, InOrder, Position, choose_stream, keeps_order
from ouda_core.deploy.request import Request
from ouda_core.inputs.arrays import release_pages, settle
from ouda_core.inputs.fingerprints import digests
from ouda_core.inputs.matching import checked, conform
from ouda_core.inputs.prepare import ReadSamples
from ouda_core.inputs.wild import wild_notes
from ouda_core.interfaces.dataset import Samples
from ouda_core.interfaces.stream import Delivery, TargetLayout
from ouda_core.networks.network import Network
from ouda_core.serving.pending import id_text
from ouda_core.support.errors import UserError

_MOST_SEARCHED_BYTES = 1 << 26


class DatasetFeed:
    def __init__(self, request: Request, *, scoring: bool, blocks: bool = False) -> None:
        """Labels are read only for `scoring`, or for a stream that orders by them. With `blocks`, a batch
        has `block_size` rows, which the caller cuts into the stream's batches."""
        loader, settings = request.loader, request.settings
        self.stream = choose_stream(request)
        self._seed = loader.blueprint.seed if settings.seed is None else settings.seed
        if blocks and not keeps_order(self.stream.component):
            raise UserError(
                f"stream: each key's rows are answered in order, which `{self.stream.name}` is not"
            )
        self._order = InOrder(batch_size=settings.block_size) if blocks else self.stream.component
        read, stream = _read(request), self._order
        if stream.needs_labels and (read.labels is None or np.any(np.asarray(read.labels) < 0)):
            lack = "no labels" if read.labels is None else "samples without a label"
            raise UserError(f"stream: `{self.stream.name}` orders by class, but the input has {lack}")
        self._samples = _conformed(
            read if scoring or stream.needs_labels else replace(read, labels=None), request
        )
        self.steps: int | None = sum(1 for _ in self._deliveries())
        self.samples: int | None = len(self._samples)
        self.names = self._samples.names
        self.notes = list(self._samples.notes)
        if not scoring and _sorted_by_class(read) and keeps_order(stream):
            self.notes.append(
                "The input is sorted by class, which hinders adaptation: choose another `stream`."
            )

    def _deliveries(self) -> Iterator[Delivery]:
        samples, stream = self._samples, self._order
        labels = samples.labels if stream.needs_labels else None
        layout = TargetLayout(domains=np.zeros(len(samples), int), labels=labels)
        planned = stream.deliveries(layout, np.random.default_rng(self._seed))
        return (each for each in planned if len(each.rows))

    @property
    def read(self) -> Samples:
        return self._samples

    def order(self) -> np.ndarray:
        """The rows as the stream delivers them."""
        return np.concatenate([each.rows for each in self._deliveries()])

    def inputs_at(self, rows: np.ndarray) -> ReadSamples:
        return self._take(Delivery(rows=rows)).inputs

    def batches(self, done: Position, network: Network) -> Iterator[Batch]:
        deliveries, position = self._deliveries(), Position()
        for delivery in islice(deliveries, done.count):
            position = _after(position, self._take(delivery))
        if position != done:
            raise UserError("cannot resume, because the samples that were already answered have changed")
        for delivery in deliveries:
            taken = self._take(delivery)
            try:
                position = _after(position, taken)
                inputs = network.take_read(taken.inputs)
            except UserError as error:
                raise UserError(f"{error}\n{SKIP_HINT}") from error
            yield Batch(
                names=taken.names or (),
                inputs=inputs,
                position=position,
                labels=taken.labels,
                keys=taken.keys,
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
        keys = samples.keys and [id_text(samples.keys[row]) for row in rows.tolist()]
        return Samples(inputs=inputs, names=names, labels=labels, keys=keys)


def _read(request: Request) -> Samples:
    loader = request.loader
    dataset = loader.dataset(request.settings.target, "target")
    options = dict(dataset.options)
    if request.skip_unreadable and "skip_unreadable" in options:
        dataset = type(dataset)(**options | {"skip_unreadable": True})
    if (by := request.by) is not None:
        if "by" not in options:
            raise UserError("--by names a column, so the input must be a table")
        is_used = by.casefold() in map(str.casefold, loader.blueprint.inputs.columns or ())
        dataset = type(dataset)(**options | {"by": by, "keep": (*options.get("keep", ()), *[by] * is_used)})
    return loader.saved.description.accepted(dataset.read(), loader.saved.path)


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
    return position.after(
        ascii([*(taken.names or ()), *taken.keys] if taken.keys else taken.names).encode(),
        *digests(taken.inputs),
    )


def _sorted_by_class(samples: Samples) -> bool:
    if samples.labels is None:
        return False
    classes = len(np.unique(samples.labels))
    return 1 < classes == int(np.count_nonzero(np.diff(samples.labels))) + 1 < len(samples)
