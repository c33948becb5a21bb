"""A job's input as prepared batches. Reading knows nothing of the model's state, so it may run ahead."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from ouda_core.config.components import Chosen
from ouda_core.config.validation import validated
from ouda_core.deploy.request import Request
from ouda_core.interfaces.facts import Facts
from ouda_core.interfaces.stream import Delivery, Stream, TargetLayout
from ouda_core.networks.network import Network

SKIP_HINT = "To leave such images out, add --skip-unreadable."


@dataclass(frozen=True)
class Position:
    """How much of the input is done, and a digest of just that part: what follows it may still change."""

    count: int = 0
    digest: str = ""
    first: str = ""
    """The digest after one item, by which a live input that has moved on is told at once."""

    def after(self, *parts: bytes) -> "Position":
        digest = hashlib.sha256(b"\0".join([self.digest.encode(), *parts])).hexdigest()
        return Position(self.count + 1, digest, self.first or digest)


@dataclass(frozen=True, kw_only=True)
class Batch:
    names: Sequence[str]
    inputs: Tensor
    position: Position
    """Once this batch is done."""
    labels: np.ndarray | None = None
    keys: Sequence[str] | None = None
    reset: bool = False
    skipped: Sequence[str] = ()
    """Why each image that was left out could not be read."""


class Feed(Protocol):
    stream: Chosen[Stream]
    notes: list[str]
    names: Sequence[str] | None
    """Those that are known before the start. None if the samples have only their row numbers."""
    samples: int | None
    """How many the input has, if that is known."""
    steps: int | None
    """About how many batches there are, if that is known."""

    def batches(self, done: Position, network: Network) -> Iterator[Batch]:
        """The batches that follow `done`. Raises `UserError` if the input does not begin as it did."""


class InOrder(Stream):
    """What a job does when it names no stream."""

    def deliveries(self, target: TargetLayout, random: np.random.Generator) -> Iterator[Delivery]:
        return self.in_batches(np.arange(len(target)))


def choose_stream(request: Request) -> Chosen[Stream]:
    loader, value, key = request.loader, request.settings.stream, ("stream",)
    options: dict[str, Any] = {} if value is None else loader.resolver.mapping(value, key)
    if "name" in options:
        facts = Facts(inputs=loader.blueprint.inputs)
        return loader.resolver.component(Stream, options, key, facts)  # type: ignore[type-abstract]
    return Chosen("in order", InOrder(**dict(validated(InOrder.Options, options, loader.document, key))))


def keeps_order(stream: Stream) -> bool:
    """Whether a stream only cuts the samples into batches, as they come."""
    if stream.needs_labels:
        return False
    layout = TargetLayout(domains=np.zeros(2 * stream.options.batch_size + 100, int))
    plans = (stream.deliveries(layout, np.random.default_rng(0)), stream.in_batches(np.arange(len(layout))))
    planned, plain = ([(each.rows.tolist(), each.reset) for each in plan] for plan in plans)
    return planned == plain
