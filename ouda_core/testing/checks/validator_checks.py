"""Checks on a validator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ouda_core.interfaces.validator import Candidate, Validator
from ouda_core.testing.faults import explaining, rebuilt, require

_CLASSES = 10


def _candidates(validator: Validator, samples: int = 120) -> list[Candidate]:
    """The source model and two better ones, which mostly agree; then one that has lost all it knew."""
    random = np.random.default_rng(0)
    truth = np.eye(_CLASSES)[random.permutation(samples) % _CLASSES]
    made: list[Candidate] = []
    for clarity, accuracy in ((3, 80.0), (6, 85.0), (8, 90.0), (0, 10.0)):
        features = (clarity * truth + 1.5 * random.normal(size=truth.shape)).astype(np.float32)
        made.append(
            Candidate(
                probabilities=np.exp(features) / np.exp(features).sum(1, keepdims=True),
                features=features / np.abs(features).max(),
                adapted=bool(made),
                source_accuracy=accuracy if validator.needs_hold_out else None,
            )
        )
    return made


def _situations(validator: Validator) -> Iterator[tuple[str, list[Candidate]]]:
    yield "ordinary candidates", _candidates(validator)
    source, one, *_ = _candidates(validator)
    certain = np.eye(_CLASSES, dtype=np.float32)[[0] * len(one.features)]
    collapsed = replace(one, probabilities=certain, features=0 * one.features)
    yield "a candidate that gives every sample one class, with probabilities of 0 and 1", [source, collapsed]
    narrow = replace(one, features=one.features[:, :2])
    yield "candidates whose features differ in width", [source, narrow]
    yield "fewer samples than classes", _candidates(validator, 3)
    yield "one sample", _candidates(validator, 1)


def _scores(
    validator: Validator, candidates: Sequence[Candidate], name: str = "ordinary candidates"
) -> np.ndarray:
    advice = "Return one finite number for each. `source_accuracy` comes only with `needs_hold_out = True`."
    with explaining(f"On {name}", advice):
        scores = np.array(validator.scores(candidates), dtype=float)
    is_sound = scores.shape == (len(candidates),) and np.isfinite(scores).all()
    require(is_sound, f"On {name} it gives {scores!s:.80} for {len(candidates)} candidates. {advice}")
    return scores


def gives_each_candidate_a_finite_score(validator: Validator) -> None:
    for name, candidates in _situations(validator):
        _scores(rebuilt(validator), candidates, name)


def higher_is_better(validator: Validator) -> None:
    *_, best, lost = _scores(rebuilt(validator), _candidates(validator))
    require(
        best > lost,
        f"A model that is right and sure scores {best:.4g}, and one that answers at random {lost:.4g}. "
        "The highest score is chosen, so negate an error or a loss.",
    )


def candidates_are_not_modified(validator: Validator) -> None:
    given, untouched = _candidates(validator), _candidates(validator)
    _scores(rebuilt(validator), listed := list(given))
    require(
        list(map(id, listed)) == list(map(id, given)), "It changes the list of candidates. Copy it first."
    )
    for field in ("probabilities", "features"):
        pairs = zip(given, untouched, strict=True)
        require(
            all(np.array_equal(getattr(now, field), getattr(before, field)) for now, before in pairs),
            f"It changes `{field}`, which is read-only in a report. Work on a `.copy()` of it.",
        )


def same_candidates_same_scores(validator: Validator) -> None:
    used = rebuilt(validator)
    _scores(used, _candidates(validator, 50)[::3])
    first, second = (_scores(each, _candidates(validator)) for each in (used, rebuilt(validator)))
    require(
        np.allclose(first, second),
        f"The same candidates score {first} and {second}. Keep no state, and fix the seed of any draw.",
    )


def the_order_of_candidates_does_not_matter(validator: Validator) -> None:
    forwards = _scores(rebuilt(validator), _candidates(validator))
    backwards = _scores(rebuilt(validator), _candidates(validator)[::-1])[::-1]
    require(
        np.allclose(forwards, backwards),
        f"The candidates score {forwards}, but {backwards} when they are listed backwards. "
        "Find the source model by `adapted`, and not by its place.",
    )
