"""Search for a small counter-example to each axiom that a metric claims."""

import math
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from fractions import Fraction
from functools import cache
from statistics import median
from typing import Any

import torch
from hypothesis import strategies as st
from torch import Tensor

from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.support.errors import UserError, suggest
from ouda_core.testing.axioms import LAWS, Law, reordered, written
from ouda_core.testing.real_sizes import Limits, real_cases, shrunk
from ouda_core.testing.search import smallest_fault
from ouda_core.testing.strategies import distributions, generators, samples

Metric = Callable[[Any, Any], Any]
Case = dict[str, Any]

# Both are shares of the metric's own size, so that scaling a metric changes no verdict.
_ROUNDING = 1e-5
_ROOT_OF_ROUNDING = 3e-3
_SMALL_FOR_EACH_LARGE = 5


def check_metric(
    metric: Metric | type[Discrepancy],
    axioms: Iterable[str] | str | None = None,
    *,
    examples: int = 200,
    min_rows: int | None = None,
    max_rows: int = 256,
    width: int | None = None,
    equal_sizes: bool = False,
) -> None:
    """Search for a small counter-example to each axiom. The cases are the same on every run.

    Args:
        metric: A `Discrepancy`, or a function of two float32 tensors, with one row for each sample, that
            returns one number.
        axioms: Some of `non-negativity`, `symmetry`, `identity`, `triangle` and `permutation`. By default
            what the `Discrepancy` claims, and for a function all five.
        examples: How many small cases are tried for each axiom. A fifth as many follow at the size of real
            batches.
        min_rows: The fewest rows that the metric accepts; by default 1, or what the `Discrepancy` declares.
        max_rows: The most rows, for a metric that is slow on many.
        width: The number of columns, if the metric needs a fixed one; by default from 1 to 256.
        equal_sizes: True if both samples must have as many rows.

    Raises:
        AssertionError: With a counter-example to each axiom that the metric breaks.
        UserError: If an axiom is unknown.

    Examples:
        >>> from ouda_core.testing import check_metric
        >>> check_metric(lambda a, b: (a.mean(0) - b.mean(0)).norm(), "triangle", examples=20)
    """
    __tracebackhide__ = True
    trial = _Trial(metric() if isinstance(metric, type) else metric, min_rows, max_rows, width, equal_sizes)
    if axioms is None:
        axioms = trial.metric.axioms if isinstance(trial.metric, Discrepancy) else LAWS
    wanted = {axioms} if isinstance(axioms, str) else set(axioms)
    if unknown := sorted(wanted - set(LAWS)):
        raise UserError(f"there is no axiom `{unknown[0]}`: {suggest(unknown[0], LAWS)}")
    if not wanted:
        raise UserError(f"there is no axiom to check for {trial.name}: name some of {', '.join(LAWS)}")
    if examples < 1:
        raise UserError(f"`examples` must be at least 1, not {examples}")
    reports = []
    for axiom in (each for each in LAWS if each in wanted):
        if fault := trial.search(axiom, examples):
            reports.append(fault.report(trial.name))
            if fault.unanswered:
                break
    if reports:
        raise AssertionError("\n\n".join(reports))


@dataclass(frozen=True)
class _Fault:
    headline: str
    case: Case
    found: list[str]
    advice: str
    unanswered: bool = False
    """The metric gave no number, which every other axiom would only report again."""

    def report(self, metric: str) -> str:
        lines = [f"{name} = {written(thing)}" for name, thing in self.case.items()] + self.found
        return "\n".join([f"{metric} {self.headline}", *(f"    {line}" for line in lines), self.advice])


class _NoNumber(Exception):
    pass


class _Trial:
    def __init__(
        self, metric: Metric, min_rows: int | None, max_rows: int, width: int | None, equal_sizes: bool
    ) -> None:
        if not callable(metric):
            raise UserError(f"the metric must be a function of two samples or a Discrepancy, not {metric!r}")
        self.metric, self._usual_size = metric, cache(self._measure_size)
        self.name: str = getattr(metric, "__name__", None) or repr(metric)
        self.compares = metric.compares if isinstance(metric, Discrepancy) else "samples"
        declared = metric.min_rows if isinstance(metric, Discrepancy) else 1
        fewest = declared if min_rows is None else min_rows
        self.limits = Limits(fewest, max(fewest, max_rows), width, equal_sizes)

    def search(self, axiom: str, examples: int) -> _Fault | None:
        fault = smallest_fault(self._cases(LAWS[axiom]), lambda case: self._judge(axiom, case), examples)
        if fault or self.compares != "samples":
            return fault
        count = math.ceil(examples / _SMALL_FOR_EACH_LARGE)
        for case in real_cases(LAWS[axiom].names, self.limits, count, seed=list(LAWS).index(axiom)):
            if fault := self._judge(axiom, case.samples):
                return shrunk(case, fault, lambda each: self._judge(axiom, each.samples), self.limits)
        return None

    def _cases(self, law: Law) -> st.SearchStrategy[Case]:
        names = [name for name in law.names if len(name) == 1]
        things: st.SearchStrategy[tuple[Any, ...]]
        if self.compares == "samples":
            fewest, most, width, equal_sizes = astuple(self.limits)
            most = min(most, fewest + 4)
            things = samples(len(names), min_rows=fewest, max_rows=most, width=width, equal_sizes=equal_sizes)
        else:
            things = st.tuples(
                *[distributions() if self.compares == "distributions" else generators()] * len(names)
            )

        @st.composite
        def cases(draw: st.DrawFn) -> Case:
            case = dict(zip(names, draw(things), strict=True))
            for name in law.names:
                if name not in case:
                    case[name] = reordered(case[name[0]], draw(st.permutations(range(len(case[name[0]])))))
            return case

        return cases()

    def _judge(self, axiom: str, case: Case) -> _Fault | None:
        law = LAWS[axiom]
        try:
            values = self._distances(law, case)
        except _NoNumber as error:
            return _Fault("gives no distance", case, [], str(error), unanswered=True)
        if not self._is_broken(law, case, values):
            return None
        found = [f"d({a}, {b}) = {written(value)}" for (a, b), value in zip(law.pairs, values, strict=True)]
        advice = f"That is off by {written(law.excess(*values))}. {law.advice}"
        way_out = f"If it is not meant to hold, leave `{axiom}` out of `axioms`."
        return _Fault(f"breaks `{axiom}`: {law.statement}", case, found, f"{advice}\n{way_out}")

    def _is_broken(self, law: Law, case: Case, values: list[Any]) -> bool:
        excess = law.excess(*values)
        if excess <= 0 or all(isinstance(value, Fraction | int) for value in values):
            return bool(excess > 0)
        usual = self._usual_size(case["a"].shape[1]) if self.compares == "samples" else 1.0
        size = max(usual, *map(abs, values))
        if excess <= _ROUNDING * size:
            return False
        if self.compares != "samples":
            return True
        # The root of a sum that nearly cancels is far noisier. Noise fades in float64; a break stays.
        try:
            precise = self._distances(law, {name: sample.double() for name, sample in case.items()})
        except _NoNumber:
            precise = values
        if precise == values:
            return bool(excess > _ROOT_OF_ROUNDING * size)
        return bool(law.excess(*precise) > excess / 2)

    def _measure_size(self, width: int) -> float:
        """The distance of samples that plainly differ: the yardstick for a distance that should be 0."""
        seeded = torch.Generator().manual_seed(0)
        probes = torch.randn(5, 2, self.limits.min_rows + 2, width, generator=seeded, dtype=torch.float32)
        try:
            return median(
                abs(self._distances(LAWS["non-negativity"], {"a": a, "b": 3 * b + 3})[0]) for a, b in probes
            )
        except _NoNumber:
            return 1.0

    def _distances(self, law: Law, case: Case) -> list[Any]:
        # Seeded once for all pairs: a metric's random draws differ between calls, but not between runs.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return [self._distance(case, first, second) for first, second in law.pairs]

    def _distance(self, case: Case, first: str, second: str) -> Any:
        call = f"d({first}, {second})"
        limits = "If it is not meant for such samples, set `min_rows`, `max_rows`, `width` or `equal_sizes`."
        limits = limits if self.compares == "samples" else "It must answer every such pair."
        copies = [
            each.clone() if isinstance(each, Tensor) else dict(each) for each in (case[first], case[second])
        ]
        try:
            value = self.metric(*copies)
        except Exception as error:
            raise _NoNumber(f"{call} raised {type(error).__name__}: {error}\n{limits}") from error
        if isinstance(value, Fraction | int):
            return value
        try:
            number = float(value.detach() if isinstance(value, Tensor) else value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise _NoNumber(f"{call} returned {value!r}. Return one number or a scalar tensor.") from error
        if not math.isfinite(number):
            raise _NoNumber(
                f"{call} = {number}. Look for a division by 0 or a negative number's root.\n{limits}"
            )
        return number
