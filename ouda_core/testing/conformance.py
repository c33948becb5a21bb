"""Which checks a component must pass, and the two ways to run them."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import getattr_static
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.component import Component
from ouda_core.interfaces.dataset import Dataset, InputSpec
from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.interfaces.method import Aligner, Memory
from ouda_core.interfaces.stream import Stream
from ouda_core.interfaces.validator import Validator
from ouda_core.support.errors import UserError
from ouda_core.testing.checks import (
    backbone_checks,
    dataset_checks,
    descent_checks,
    discrepancy_checks,
    hook_checks,
    isolation_checks,
    label_checks,
    memory_checks,
    name_checks,
    state_checks,
    stream_checks,
    validator_checks,
)
from ouda_core.testing.faults import explaining, rebuilt, require
from ouda_core.testing.metrics import check_metric
from ouda_core.testing.rig import Rig, usual_trace

_KINDS = (Memory, Aligner, Backbone, Stream, Dataset, Discrepancy, Validator)
_EXAMPLES = 100


@dataclass(frozen=True)
class Check:
    """Call it with the component. It raises an AssertionError that says what to change."""

    name: str
    run: Callable[[Any], None]

    def __call__(self, component: Component) -> None:
        __tracebackhide__ = True
        try:
            self.run(component)
        except Exception as error:
            is_verdict = isinstance(error, AssertionError) and str(error)
            crash = (
                f"It stops with {type(error).__name__}: {error}\nIf an earlier check fails too, start there."
            )
            cause = error.__cause__ if is_verdict else error
            message = f"{type(component).__name__} fails `{self.name}`:\n{error if is_verdict else crash}"
            raise AssertionError(message) from cause

    def __repr__(self) -> str:
        return self.name


def parametrize_with_checks(
    components: Iterable[Component | type[Component]],
    *,
    inputs: InputSpec | None = None,
    any_device: bool = False,
) -> Any:
    """Give a pytest test each `component` with each `check` that applies to it.

    Args:
        components: Classes or configured instances, of any kind.
        inputs: What backbones are built for; by default vectors, and small colour images.
        any_device: Also run memories and aligners on a stand-in for a GPU.

    Returns:
        A mark for a test whose body is `check(component)`.

    Raises:
        UserError: If one is no component, or cannot be built without options.

    Examples:
        >>> from ouda_core.testing import parametrize_with_checks
        >>> from ouda_plugins.memories.pull import Pull
        >>> @parametrize_with_checks([Pull, Pull(weight=2)])
        ... def test_conformance(component, check):
        ...     check(component)
    """
    import pytest

    cases = [
        pytest.param(component, check, id=f"{type(component).__name__}-{check.name}")
        for component in map(_instance, components)
        for check in checks_for(component, inputs, any_device)
    ]
    if not cases:
        raise UserError("there is no component to check: give a list of classes or instances")
    return pytest.mark.parametrize(("component", "check"), cases)


def check_component(
    component: Component | type[Component], *, inputs: InputSpec | None = None, any_device: bool = False
) -> list[str]:
    """Run the checks of `parametrize_with_checks` without pytest.

    Args:
        component: A class or a configured instance.
        inputs: As for `parametrize_with_checks`.
        any_device: As for `parametrize_with_checks`.

    Returns:
        The names of the checks that it passed.

    Raises:
        AssertionError: One for all faults, which says what to change.

    Examples:
        >>> from ouda_core.testing import check_component
        >>> from ouda_plugins.streams.shuffled import Shuffled
        >>> "same_generator_same_plan" in check_component(Shuffled)
        True
    """
    __tracebackhide__ = True
    component = _instance(component)
    checks, failures = checks_for(component, inputs, any_device), []
    for check in checks:
        try:
            check(component)
        except AssertionError as failure:
            failures.append(failure)
    if failures:
        raise AssertionError("\n\n".join(map(str, failures))) from failures[0].__cause__
    return [check.name for check in checks]


def checks_for(
    component: Component, inputs: InputSpec | None = None, any_device: bool = False
) -> list[Check]:
    """Only those that can fail for this component."""
    usual_trace.cache_clear()
    plain = [options_survive_a_config, name_checks.names_are_spelt_right, *_of_its_kind(component)]
    if any_device and isinstance(component, Memory | Aligner):
        plain.append(state_checks.stays_on_the_models_device)
    checks = [Check(each.__name__, each) for each in plain]
    if isinstance(component, Backbone):
        checks += [Check(each.__name__, partial(_on_its_task, each, inputs)) for each in _OF_A_BACKBONE]
    if isinstance(component, Discrepancy):
        for axiom in sorted(component.axioms):
            checks.append(Check(axiom, partial(check_metric, axioms=axiom, examples=_EXAMPLES)))
    return checks


def options_survive_a_config(component: Component) -> None:
    base = next(kind for kind in _KINDS if isinstance(component, kind))
    require(
        issubclass(component.Options, base.Options),
        f"Its options lack those of its kind. Write `class Options({base.__name__}.Options)`.",
    )
    require("name" not in component.Options.model_fields, "A config keeps `name` for itself. Rename it.")
    advice = "Take settings as options of plain types, and let `__init__` pass `**options` on to `super()`."
    with explaining("When it is built again from its saved options", advice):
        again = rebuilt(component, **json.loads(component.options.model_dump_json()))
    require(again.options == component.options, f"Its options change when they are saved. {advice}")


_OF_A_BACKBONE = (
    backbone_checks.gives_features_and_logits,
    backbone_checks.prepares_its_batches,
    backbone_checks.trains_where_it_says,
    backbone_checks.same_seed_same_weights,
    backbone_checks.network_survives_saving,
    backbone_checks.answers_each_sample_on_its_own,
    backbone_checks.parts_do_not_modify_their_input,
    backbone_checks.augment_gives_seeded_views,
)


def _on_its_task(check: Callable[..., None], inputs: InputSpec | None, backbone: Backbone) -> None:
    check(backbone, backbone_checks.Task.of(backbone, inputs))


def _of_its_kind(component: Component) -> Iterator[Callable[[Any], None]]:
    if isinstance(component, Memory | Aligner):
        yield hook_checks.runs_on_a_stream
        yield from _of_a_memory(component) if isinstance(component, Memory) else _of_an_aligner(component)
        yield hook_checks.inputs_are_not_modified
        yield hook_checks.a_batch_of_one_works
        yield hook_checks.an_absent_class_works
        yield isolation_checks.leaves_global_state_alone
        yield isolation_checks.same_seed_same_result
        yield state_checks.state_survives_saving
        yield state_checks.no_hidden_state
        yield state_checks.a_loaded_copy_holds_the_same
        yield state_checks.parameters_descend
        yield state_checks.reset_returns_to_the_fitted_behaviour
        yield state_checks.state_is_bounded
        if _has_unchanging(component):
            yield state_checks.unchanging_tensors_do_not_change
    elif isinstance(component, Validator):
        yield validator_checks.gives_each_candidate_a_finite_score
        yield validator_checks.higher_is_better
        yield validator_checks.candidates_are_not_modified
        yield validator_checks.same_candidates_same_scores
        yield validator_checks.the_order_of_candidates_does_not_matter
    elif isinstance(component, Stream):
        yield stream_checks.delivers_rows_of_the_target
        yield stream_checks.same_generator_same_plan
        yield stream_checks.layout_is_not_modified
    elif isinstance(component, Dataset):
        yield dataset_checks.reads_well_formed_samples
        yield dataset_checks.reads_the_same_twice
        if isinstance(getattr(getattr(component, "options", None), "path", None), Path):
            yield dataset_checks.a_missing_path_is_a_user_error
        if getattr_static(component, "recognises") is not getattr_static(Dataset, "recognises"):
            yield dataset_checks.recognises_only_its_own
    elif isinstance(component, Discrepancy) and component.compares == "samples":
        yield discrepancy_checks.compares_samples_of_any_size
        yield discrepancy_checks.samples_are_not_modified
        yield discrepancy_checks.gradient_is_finite
        yield discrepancy_checks.same_seed_same_distance


def _has_unchanging(subject: Memory | Aligner) -> bool:
    """Its parts exist only after `setup`. One that fails there is left to the other checks."""
    with suppress(Exception):
        return bool(Rig(subject).engine.live.unchanging)
    return False


def _of_a_memory(memory: Memory) -> Iterator[Callable[[Memory], None]]:
    if memory.has("consolidate") and not memory.needs_source:
        yield memory_checks.lets_go_of_the_source
        if not memory.needs_consolidation:
            yield memory_checks.works_without_consolidation
    if memory.has("correct_layer") or memory.has("survey_layer"):
        yield memory_checks.corrections_are_well_formed
        yield memory_checks.only_tracking_changes_the_state
    if memory.has("recall"):
        yield memory_checks.recall_is_well_formed
    if memory.has("replay_inputs"):
        yield descent_checks.replay_is_well_formed
    if memory.has("weigh_samples"):
        yield descent_checks.weights_are_well_formed
    if memory.has("penalty"):
        yield hook_checks.loss_is_finite_and_differentiable
        yield hook_checks.weight_counts_once
    if memory.has("observe"):
        yield memory_checks.observe_returns_a_notice_or_none
    if memory.has("learn_from_labels") or memory.has("keep_for_labels"):
        yield label_checks.keeps_a_row_for_each_sample
        yield label_checks.what_labels_teach_is_saved_and_reset
        yield label_checks.what_labels_teach_is_bounded
    if memory.leaves_weights and memory.has("observe"):
        yield memory_checks.leaves_the_weights_alone
    if memory.has("exportable"):
        yield memory_checks.exportable_answers_alike
    if memory.has("refine"):
        yield memory_checks.refine_gives_logits
        yield memory_checks.refine_changes_nothing
        yield memory_checks.once_changes_no_result
    if memory.has("refine") or memory.has("correct_layer"):
        yield memory_checks.refine_answers_each_sample_on_its_own


def _of_an_aligner(aligner: Aligner) -> Iterator[Callable[[Aligner], None]]:
    yield hook_checks.loss_is_finite_and_differentiable
    yield hook_checks.weight_counts_once
    yield hook_checks.works_with_a_recalled_reference
    if not aligner.needs_reference:
        yield hook_checks.works_without_a_reference


def _instance(component: Any) -> Component:
    kind = component if isinstance(component, type) else type(component)
    if not issubclass(kind, _KINDS):
        names = ", ".join(each.__name__ for each in _KINDS)
        raise UserError(f"{component!r} is no component: derive it from one of {names}")
    if component is not kind:
        return component
    try:
        return kind()
    except ValidationError as error:
        needed = ", ".join(f"{problem['loc'][0]}=…" for problem in error.errors() if problem["loc"])
        raise UserError(f"{kind.__name__} needs options: pass `{kind.__name__}({needed})`") from error
    except TypeError as error:
        raise UserError(f"{kind.__name__} cannot be built from its options alone: {error}") from error
