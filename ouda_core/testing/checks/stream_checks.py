"""Checks on a stream."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import numpy as np

from ouda_core.interfaces.stream import Delivery, Stream, TargetLayout
from ouda_core.support.errors import UserError
from ouda_core.testing.faults import Fault, described, explaining, rebuilt, require

_MOST_DELIVERIES = 200_000


def _layouts(stream: Stream) -> Iterator[tuple[str, TargetLayout]]:
    labels = np.random.default_rng(0).integers(4, size=101)
    for name, domains, classes in (
        ("one target", np.zeros(101, int), labels),
        ("three targets", np.repeat([0, 1, 2], [60, 1, 40]), labels),
        ("a target that lacks some classes", np.zeros(101, int), 3 * (labels // 3) + 1),
        ("a target of one sample", np.zeros(1, int), np.array([2])),
    ):
        yield name, TargetLayout(domains=domains, labels=classes.copy() if stream.needs_labels else None)


def _plan(stream: Stream, name: str, layout: TargetLayout) -> list[Delivery] | None:
    """None where the stream refuses the target."""
    advice = "Labels come only with `needs_labels = True`. Refuse an unfit target with a `UserError`."
    with explaining(f"On {name}", advice):
        try:
            plan = list(islice(stream.deliveries(layout, np.random.default_rng(0)), _MOST_DELIVERIES + 1))
        except UserError:
            return None
    require(len(plan) <= _MOST_DELIVERIES, f"On {name} it does not end. A run lists all deliveries first.")
    for delivery in plan:
        require(isinstance(delivery, Delivery), f"It yields {described(delivery)}. Yield `Delivery(rows)`.")
    return plan


def delivers_rows_of_the_target(stream: Stream) -> None:
    delivered = 0
    for name, layout in _layouts(stream):
        for delivery in _plan(rebuilt(stream), name, layout) or ():
            rows = delivery.rows
            require(
                isinstance(rows, np.ndarray)
                and rows.ndim == 1
                and (rows.dtype.kind in "iu" or not len(rows)),
                f"On {name}, `rows` is {described(rows)}. Give a NumPy vector of integers.",
            )
            require(
                ((rows >= 0) & (rows < len(layout))).all(),
                f"On {name}, it delivers the rows {rows}. Keep them from 0 to `len(target)` − 1.",
            )
            require(
                len(rows) < 1.25 * stream.options.batch_size,
                f"On {name}, a batch has {len(rows)} rows, well over `batch_size`. Cut it with `in_batches`.",
            )
            delivered += len(rows)
    require(delivered, "It delivers no sample of any target. Yield from `self.in_batches(rows)`.")


def same_generator_same_plan(stream: Stream) -> None:
    for name, layout in _layouts(stream):
        used = rebuilt(stream)
        plans = [_plan(each, name, deepcopy(layout)) or () for each in (used, used, rebuilt(stream))]
        first, *others = ([(list(each.rows), each.reset) for each in plan] for plan in plans)
        if any(other != first for other in others):
            raise Fault(
                f"On {name}, two plans from one seed differ, so a run could not resume. "
                "Draw only from the `random` that is passed in, and keep no state."
            )


def layout_is_not_modified(stream: Stream) -> None:
    for name, layout in _layouts(stream):
        before = deepcopy(layout)
        _plan(rebuilt(stream), name, layout)
        for field in ("domains", "labels"):
            require(
                np.array_equal(getattr(layout, field), getattr(before, field)),
                f"It changes `target.{field}`, which the evaluation reads too. Work on a `.copy()` of it.",
            )
