"""Results over seeds as the cells of a sweep's table, and the notes that those cells need."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from ouda_core.experiments.report.content import Cell, Number

UNDONE = "‡"
"""Marks what a trial that lost steps has a part in."""
_CONFIDENCE = 0.95


def over_seeds(values: Sequence[float | None], style: str = ".1f") -> Number | None:
    present = [value for value in values if value is not None]
    if not present:
        return None
    deviation = float(np.std(present, ddof=1)) if len(present) > 1 else None
    remark = f"({len(present)} of {len(values)})" if len(present) < len(values) else ""
    return Number(float(np.mean(present)), deviation, len(present), style, remark)


def with_interval(number: Number | None) -> Number | None:
    """Student's t interval for the mean, which needs two seeds."""
    if number is None or number.deviation is None or number.seeds is None:
        return number
    half = float(stdtrit(number.seeds - 1, (1 + _CONFIDENCE) / 2)) * number.deviation / number.seeds**0.5
    return replace(number, interval=(number.mean - half, number.mean + half))


def marked(number: Number | None, lost_steps: bool) -> Number | None:
    return replace(number, remark=f"{number.remark} {UNDONE}".lstrip()) if number and lost_steps else number


def legend(rows: Iterable[Sequence[Cell]]) -> list[str]:
    """Explains the signs that these rows have, and no other."""
    numbers = [cell for row in rows for cell in row if isinstance(cell, Number)]
    notes = {
        "Mean ± sample standard deviation over seeds.": (
            each.deviation is not None and not each.interval for each in numbers
        ),
        f"In square brackets, the paired {_CONFIDENCE:.0%} Student's t interval over seeds.": (
            each.interval for each in numbers
        ),
        "Round brackets count the seeds of a cell that lacks some.": ("(" in each.remark for each in numbers),
        f"{UNDONE} Some steps were undone, because they gave numbers that were not finite.": (
            UNDONE in each.remark for each in numbers
        ),
    }
    return [note for note, found in notes.items() if any(found)]
