"""Checks on a discrepancy, beyond its axioms: what a run's `monitor` relies on."""

import math

import torch
from torch import Tensor

from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.support.isolation import RandomState
from ouda_core.testing.faults import explaining, rebuilt, require, same
from ouda_core.testing.rig import CPU


def _samples(discrepancy: Discrepancy) -> tuple[Tensor, Tensor]:
    random, rows = torch.Generator().manual_seed(0), discrepancy.min_rows
    return torch.randn(rows + 11, 5, generator=random), torch.randn(rows + 6, 5, generator=random) + 2


def _distance(discrepancy: Discrepancy, first: Tensor, second: Tensor) -> float:
    with RandomState(0, CPU).active():
        return float(discrepancy(first, second))


def compares_samples_of_any_size(discrepancy: Discrepancy) -> None:
    first, second = _samples(discrepancy)
    advice = "Return one number. With fewer rows than `min_rows`, return NaN."
    for rows in sorted({len(second), discrepancy.min_rows, 1}, reverse=True):
        situation = f"On samples of {len(first)} and {rows} rows"
        with explaining(situation, advice):
            value = _distance(discrepancy, first.clone(), second[:rows].clone())
        is_right = math.isfinite(value) if rows >= discrepancy.min_rows else math.isnan(value)
        require(is_right, f"{situation} it gives {value}, and `min_rows` is {discrepancy.min_rows}. {advice}")


def samples_are_not_modified(discrepancy: Discrepancy) -> None:
    samples = _samples(discrepancy)
    _distance(discrepancy, *samples)
    for name, now, before in zip(("first", "second"), samples, _samples(discrepancy), strict=True):
        require(same(now, before), f"It changes `{name}` in place. Work on a `.clone()` of it.")


def gradient_is_finite(discrepancy: Discrepancy) -> None:
    """If it has one, it may serve as an aligner, whose source batches often hold a sample twice."""
    first, second = (torch.cat([each, each[:1]]).requires_grad_() for each in _samples(discrepancy))
    with RandomState(0, CPU).active(), torch.enable_grad():
        try:
            value = discrepancy(first.clone(), second.clone())
        except RuntimeError:
            return  # It reads the samples with NumPy, or fails the other checks too.
        if isinstance(value, Tensor) and value.requires_grad:
            found = torch.autograd.grad(value.sum(), [first, second], materialize_grads=True)
            require(
                all(each.isfinite().all() for each in found),
                "Its gradient is not finite where a sample holds a row twice, so it fails as an aligner. "
                "Look for a root or a logarithm of 0, or `.detach()` the result.",
            )


def same_seed_same_distance(discrepancy: Discrepancy) -> None:
    used = rebuilt(discrepancy)
    first, second = _samples(discrepancy)
    _distance(used, 3 * second, first)
    values = [_distance(each, *_samples(discrepancy)) for each in (used, rebuilt(discrepancy))]
    require(
        values[0] == values[1],
        f"One pair and one seed give {values[0]} and {values[1]}. "
        "Keep no state between calls, and draw from torch's global generator or from a fixed seed.",
    )
