"""Among the settings of one task, method and seed, a validator picks without target labels."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ouda_core.config.document import Document
from ouda_core.config.reading import parse_override
from ouda_core.experiments.report.content import grouped
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.trials import Trial, Variant
from ouda_core.interfaces.validator import Candidate, Validator
from ouda_core.registry.catalogue import Registry
from ouda_core.registry.hooks import PROJECT
from ouda_core.support.errors import UserError
from ouda_core.support.progress import tracked

STORED_SCORE = "stored nuclear norm"
"""All that the trials of 0.1.0 kept to choose by."""
_KEY = ("--validator",)


class Option(NamedTuple):
    """A trial's model, after its last step or before its first."""

    trial: Trial
    run: Run
    adapted: bool

    @property
    def protocol(self) -> str:
        return "last" if self.adapted else "source_only"

    @property
    def accuracy(self) -> float | None:
        return self.run.score(self.protocol)

    @property
    def lost_steps(self) -> bool:
        return self.adapted and self.trial.lost_steps


@dataclass(frozen=True)
class Choice:
    variant: Variant
    """The method, with the settings that are not open to choice because they change the samples."""
    planned: list[Trial]
    options: list[Option]
    """Those that do not adapt come first, and so win a tie."""
    scores: dict[str, np.ndarray]
    """By validator, one for each option."""

    def pick(self, validator: str) -> Option:
        return self.options[int(self.scores[validator].argmax())]

    @property
    def oracle(self) -> Option:
        return max(self.options, key=lambda option: option.accuracy or 0)


def choose(
    trials: Sequence[Trial], written: Sequence[str] = (), plugins: Iterable[Path] = ()
) -> list[Choice]:
    """`written` are names or YAML mappings of validators. With none, the default chooses."""
    registry = Registry(plugins)
    validators = dict(_validator(text, registry) for text in written or ["auto"])
    contests = [
        contest
        for own in grouped(trials, lambda each: (each.task, each.variant.method, each.seed)).values()
        if len(own) > 1
        for contest in _contests(own)
    ]
    if written and not contests:
        raise UserError("--validator: no finished trial has a rival: give a method a `grid` of settings")
    runs = [trial.run for _, rivals in contests for trial in rivals if trial.run]
    if lacking := [run.folder.candidates for run in runs if not run.samples_key]:
        if written:
            raise UserError(f"--validator: {lacking[0]} is missing: run that trial again with `ouda sweep`")
        return [_by_stored_score(*contest) for contest in contests]
    for name, validator in validators.items():
        if validator.needs_hold_out and not all("source_accuracy" in run.result for run in runs):
            raise UserError(
                f"--validator: `{name}` needs source samples that the model was not trained on: "
                "run the sweep with `hold_out=0.1`"
            )
    return [_by_validators(*contest, validators) for contest in tracked(contests, "Choosing")]


def _validator(text: str, registry: Registry) -> tuple[str, Validator]:
    from ouda_core.config.components import Resolver  # It imports torch, which a run's report does without.

    resolver = Resolver(Document({}), registry)
    options = resolver.mapping(parse_override(f"validator={text}")[1], _KEY)
    # An entry may stand for another, as the default does.
    if "name" in options and not inspect.isclass(other := resolver.load("validator", options["name"], _KEY)):
        name = options.pop("name")
        options = resolver.mapping(other, _KEY) | options
        if registry.find("validator", name).origin == PROJECT:
            options["name"] = registry.built_in("validator", options["name"])
    chosen = resolver.component(Validator, options, _KEY)  # type: ignore[type-abstract]
    changed = ", ".join(f"{key}={value}" for key, value in options.items() if key != "name")
    return f"{chosen.name} ({changed})" if changed else chosen.name, chosen.component


def _contests(trials: Sequence[Trial]) -> Iterator[tuple[Variant, list[Trial]]]:
    """Trials are rivals only if they saw the same samples. An unfinished one is placed by its settings."""
    groups = grouped((each for each in trials if each.run), lambda each: each.run and each.run.samples_key)
    for rivals in groups.values():
        method, settings = rivals[0].variant
        shared = (each for each in settings if all(each in trial.variant.settings for trial in rivals))
        fixed = tuple(shared) if len(groups) > 1 else ()
        waiting = [each for each in trials if not each.run and set(fixed) <= set(each.variant.settings)]
        yield Variant(method, fixed), rivals + waiting


def _options(rivals: Sequence[Trial]) -> list[Option]:
    """Settings may start from different source models, and each of those is an option."""
    adapted = [Option(trial, trial.run, True) for trial in rivals if trial.run]
    # The norm tells source models apart with no label; its last digits differ with the method's cut.
    starts = grouped(adapted, lambda each: round(each.run.result["nuclear_norm"]["source_only"], 5))
    soundest = (min(own, key=lambda each: each.lost_steps) for own in starts.values())
    return [*(each._replace(adapted=False) for each in soundest), *adapted]


def _by_stored_score(variant: Variant, rivals: list[Trial]) -> Choice:
    options = _options(rivals)
    scores = np.array([each.run.result["nuclear_norm"][each.protocol] for each in options])
    return Choice(variant, rivals, options, {STORED_SCORE: scores})


def _by_validators(variant: Variant, rivals: list[Trial], validators: Mapping[str, Validator]) -> Choice:
    options = _options(rivals)
    candidates = tuple(each.run.candidate(each.protocol) for each in options)
    for each in candidates:  # The validators share them.
        each.probabilities.flags.writeable = each.features.flags.writeable = False
    scores = {name: _scores(name, validator, candidates) for name, validator in validators.items()}
    return Choice(variant, rivals, options, scores)


def _scores(name: str, validator: Validator, candidates: Sequence[Candidate]) -> np.ndarray:
    scores = np.array(validator.scores(candidates), dtype=float)
    if scores.shape != (len(candidates),) or not np.isfinite(scores).all():
        raise UserError(
            f"the validator `{name}` gives {scores!s:.80} for {len(candidates)} candidates: "
            "it must give each one finite number"
        )
    return scores
