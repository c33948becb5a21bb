"""Lemmas 1 to 3 of the SFD paper, for a loss and a hypothesis class of the user's own."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import product
from typing import Any

from hypothesis import strategies as st

from ouda_core.support.errors import UserError
from ouda_core.testing.axioms import written
from ouda_core.testing.search import smallest_fault
from ouda_core.testing.strategies import distributions, generators, hypothesis_classes

Table = dict[Any, Any]
Loss = Callable[[Any, Any], Any]
Distance = Callable[[Table, Table, list[Table]], Any]

_ANSWERS = (0, 1, 2, Fraction(1, 2), 10)
_POINTS = range(3)
_MOST_TRIPLES = 1_000_000
_MOST_HYPOTHESES = 4
"""In one case. The lemmas hold for any class, so a part of it must do."""
_ROUNDING = 1e-6


def check_lemmas(
    loss: Loss,
    hypotheses: Iterable[Mapping[Any, Any] | Callable[[Any], Any]] | None = None,
    *,
    points: Iterable[Any] | None = None,
    answers: Iterable[Any] = _ANSWERS,
    distance: Distance | None = None,
    examples: int = 100,
) -> None:
    """Look for a counter-example to the triangle inequality of the error, the HΔH distance, and G.

    Lemma 1 is tried on every three answers that a point can get, up to a million triples. Lemmas 2 and 3 hold
    for any loss under Definition 1, so their seeded search matters for a `distance` of your own.

    Args:
        loss: A function of two answers that returns one number. Integers and fractions are compared exactly.
        hypotheses: Dictionaries or functions from points to answers; by default all that give `answers`.
        points: The features that the hypotheses take; by default the dictionaries' keys, or 0, 1 and 2.
        answers: What the default hypotheses may answer.
        distance: Stands in for Definition 1. It gets two distributions, and hypotheses as dictionaries.
        examples: How many cases are tried for Lemma 2, and for Lemma 3.

    Raises:
        AssertionError: With a counter-example to each lemma that fails.
        UserError: If the loss gives no number, or there is nothing to check, or too much.

    Examples:
        >>> from ouda_core.testing import check_lemmas
        >>> check_lemmas(loss=lambda a, b: abs(a - b), examples=10)
    """
    __tracebackhide__ = True
    if not callable(loss):
        raise UserError(f"`loss` must be a function, such as `lambda a, b: abs(a - b)`, not {loss!r}")
    given, answers = None if hypotheses is None else list(hypotheses), list(answers)
    keys = next((each for each in given or () if isinstance(each, Mapping)), _POINTS)
    places = list(keys if points is None else points)
    if not (places and answers and examples > 0) or given == []:
        raise UserError("there is nothing to check: give at least one hypothesis, point, answer and example")
    if given is None:
        classes = hypothesis_classes(places, answers, max_size=_MOST_HYPOTHESES)
        possible = {places[0]: answers}
    else:
        tables = [{place: _answer(each, place) for place in places} for each in given]
        classes = st.lists(st.sampled_from(tables), min_size=1, max_size=_MOST_HYPOTHESES)
        possible = {place: [table[place] for table in tables] for place in places}

    def number(first: Any, second: Any) -> Any:
        return _number("loss", loss, first, second)

    def d(first: Table, second: Table, some: list[Table]) -> Any:
        if distance:
            return _number("distance", distance, first, second, some)
        gaps = {point: first.get(point, 0) - second.get(point, 0) for point in {**first, **second}}
        pairs = product(some, repeat=2)
        return 2 * max(abs(sum(gap * number(h[z], k[z]) for z, gap in gaps.items())) for h, k in pairs)

    def g(first: Table, second: Table, some: list[Table]) -> Any:
        return max(d({first[x]: 1}, {second[x]: 1}, some) for x in first)

    reports = [
        next(_breaks_of_lemma_1(number, possible), None),
        _search("Lemma 2", "d", d, distributions(places), classes, examples),
        _search("Lemma 3", "G", g, generators(range(2), places), classes, examples),
    ]
    if any(reports):
        raise AssertionError("\n\n".join(filter(None, reports)))


def _answer(hypothesis: Any, point: Any) -> Any:
    try:
        return hypothesis[point] if isinstance(hypothesis, Mapping) else hypothesis(point)
    except Exception as error:
        raise UserError(f"a hypothesis has no answer at {point!r} ({error!r}): set `points`") from error


def _number(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        value = function(*arguments)
        if isinstance(value, Fraction | int) or math.isfinite(value := float(value)):
            return value
        outcome = f"is {value}"
    except Exception as error:
        outcome = f"fails with {error!r}"
    raise UserError(
        f"{name}{arguments!r:.300} {outcome}. It must give one finite number. If it is not meant for these "
        "answers, set `answers` or `hypotheses`"
    )


def _exceeds(direct: Any, first: Any, second: Any) -> bool:
    exact = all(isinstance(each, Fraction | int) for each in (direct, first, second))
    return bool(
        direct - first - second > (0 if exact else _ROUNDING * max(map(abs, (direct, first, second))))
    )


def _breaks_of_lemma_1(loss: Loss, possible: Mapping[Any, Sequence[Any]]) -> Iterator[str]:
    """An error is a mean over points, so the lemma holds for all distributions if it does at each point."""
    distinct = {point: list({_shown(each): each for each in own}.values()) for point, own in possible.items()}
    if sum(len(own) ** 3 for own in distinct.values()) > _MOST_TRIPLES:
        raise UserError(
            f"there are over {_MOST_TRIPLES:,} triples of answers: give fewer hypotheses or points"
        )
    for point, own in distinct.items():
        between = cache(lambda i, j, own=own: loss(own[i], own[j]))
        for a, b, c in product(range(len(own)), repeat=3):
            if _exceeds(*(values := (between(a, c), between(a, b), between(b, c)))):
                things = {"P": {point: 1}, "a": {point: own[a]}, "b": {point: own[b]}, "c": {point: own[c]}}
                advice = "The loss needs the triangle inequality. If it is a squared distance, take its root."
                yield f"{_report('Lemma 1', 'ε', things, values)}\n{advice}"


def _search(
    lemma: str,
    symbol: str,
    measure: Distance,
    things: st.SearchStrategy[Table],
    classes: st.SearchStrategy[list[Table]],
    examples: int,
) -> str | None:
    def judge(case: tuple[Table, Table, Table, list[Table]]) -> str | None:
        a, b, c, some = case
        values = measure(a, c, some), measure(a, b, some), measure(b, c, some)
        return (
            _report(lemma, symbol, {"a": a, "b": b, "c": c, "H": some}, values) if _exceeds(*values) else None
        )

    return smallest_fault(st.tuples(things, things, things, classes), judge, examples)


def _report(lemma: str, symbol: str, things: Mapping[str, Any], values: Sequence[Any]) -> str:
    calls = [f"{symbol}({pair})" for pair in ("a, c", "a, b", "b, c")]
    lines = [f"{name} = {_shown(thing)}" for name, thing in things.items()]
    lines += [f"{call} = {written(value)}" for call, value in zip(calls, values, strict=True)]
    return "\n    ".join(["{} fails: {} ≤ {} + {}".format(lemma, *calls), *lines])


def _shown(thing: Any) -> str:
    if isinstance(thing, Mapping):
        return "{" + ", ".join(f"{key!r}: {_shown(value)}" for key, value in thing.items()) + "}"
    if isinstance(thing, list):
        return f"[{', '.join(map(_shown, thing))}]"
    return str(thing.tolist() if hasattr(thing, "tolist") else thing)
