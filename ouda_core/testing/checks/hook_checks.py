"""Checks on the calls that the engine makes to a memory or an aligner."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from ouda_core.engine.undo import copy_of
from ouda_core.interfaces.batches import Answer, Embedded, Reference
from ouda_core.interfaces.method import Aligner, Memory
from ouda_core.interfaces.model import Model
from ouda_core.testing.faults import described, explaining, first_difference, rebuilt, require
from ouda_core.testing.rig import ALL_CLASSES, HeadRows, Rig, Spy, Subject, images, stream, usual_trace

MEMORY_HOOKS = (
    "survey_layer", "correct_layer", "consolidate", "recall", "replay_inputs", "weigh_samples", "penalty",
    "adjust_gradients", "observe", "refine",
)  # fmt: skip


def hooks_of(subject: Subject) -> list[str]:
    return [hook for hook in MEMORY_HOOKS if subject.has(hook)] if isinstance(subject, Memory) else ["loss"]


def runs_on_a_stream(subject: Subject) -> None:
    require(hooks_of(subject), f"It does nothing: define one of {', '.join(MEMORY_HOOKS)}.")
    advice = "Take sizes from `model.width` and `model.classes`."
    if isinstance(subject, Memory) and subject.has("penalty") and not subject.needs_source:
        advice += " `penalty` gets a source batch only with `needs_source = True`."
    if isinstance(subject, Aligner) and not subject.views:
        advice += " `target.views` is empty unless `views` says how many it needs."
    with explaining("On an ordinary stream", advice):
        usual_trace(subject)


def a_batch_of_one_works(subject: Subject) -> None:
    advice = "Look for a variance over the batch, a `squeeze()` with no axis, or more neighbours than rows."
    with explaining("On batches of one sample", advice):
        rig = Rig(subject).fit()
        rig.predict(images(1, 0)[0])
        rig.play([images(size, seed)[0] for seed, size in enumerate((1, 1, 12, 1))])


def an_absent_class_works(subject: Subject) -> None:
    advice = "Look for a mean over no rows, a division by a count of 0, or a `bincount` without `minlength`."
    with explaining("On batches that hold one class only", advice):
        Rig(subject).fit().play([images(12, seed, [0], shift=0)[0] for seed in range(3)])
    with explaining("When the source has no sample of the last class", advice):
        Rig(subject).fit(ALL_CLASSES[:-1]).play(stream()[:3])


def inputs_are_not_modified(subject: Subject) -> None:
    handed: list[tuple[str, dict[str, Tensor], dict[str, Tensor]]] = []

    def spy_on(hook: str) -> Spy:
        def spy(_: Subject, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
            # Only `observe` may move the weights: it runs once, outside the descent.
            models = [each for each in arguments if isinstance(each, Model) and hook != "observe"]
            weights = [copy_of(model.state_dict()) for model in models]
            tensors = dict(item for argument in arguments for item in _tensors(argument))
            handed.append((hook, tensors, before := copy_of(tensors)))
            result = call()
            name = first_difference(before, tensors)
            require(name is None, f"`{hook}` changes `{name}` in place. Work on a `.clone()` of it.")
            for model, saved in zip(models, weights, strict=True):
                name = first_difference(saved, model.state_dict())
                require(name is None, f"`{hook}` changes the model's `{name}`. Work on a copy of it.")
            return result

        return spy

    rig = Rig(subject, source_free=False, beside=None, **{hook: spy_on(hook) for hook in hooks_of(subject)})
    rig.fit().play(stream())
    for hook, tensors, before in handed:
        name = first_difference(before, tensors)
        require(name is None, f"`{name}`, as handed to `{hook}`, was changed later. Use a `.clone()` of it.")


def loss_is_finite_and_differentiable(subject: Subject) -> None:
    hook = "penalty" if isinstance(subject, Memory) else "loss"
    reached: set[str] = set()

    def spy(_: Subject, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        value = call()
        require(
            isinstance(value, Tensor) and value.ndim == 0 and value.is_floating_point(),
            f"`{hook}` returns {described(value)}. Return a float tensor with no axes, such as `x.mean()`.",
        )
        require(value.isfinite(), f"`{hook}` is {value.item()}. Guard its divisions, logarithms and roots.")
        if value.requires_grad:
            weights = rig.engine.live.model.adapting()
            found = torch.autograd.grad(value, [*weights.values()], retain_graph=True, materialize_grads=True)
            for name, gradient in zip(weights, found, strict=True):
                require(
                    gradient.isfinite().all(),
                    f"The gradient of `{hook}` is not finite. Look for a root or a logarithm of 0.",
                )
                reached.update([name.partition(".")[0]] if gradient.any() else [])
        return value

    rig = Rig(subject, source_free=False, beside=None, **{hook: spy})
    rig.fit().play(stream())
    require(
        reached,
        f"No gradient flows from `{hook}` to the model. Compute it from the features, the logits or the "
        "weights, without `.detach()`, `.item()` or NumPy on the way.",
    )
    require(
        "head" in reached or not isinstance(subject, Aligner) or subject.needs_encoder,
        "`loss` reaches the model only through the features. Set `needs_encoder = True`.",
    )


def weight_counts_once(subject: Subject) -> None:
    def is_ever_felt(weight: float) -> bool:
        values: list[Tensor] = []

        def spy(_: Subject, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
            values.append(call())
            return values[-1]

        rig = Rig(rebuilt(subject, weight=weight), source_free=False, beside=None, **{hook: spy}).fit()
        rig.step(stream()[-2])
        return any(values)

    hook = "penalty" if isinstance(subject, Memory) else "loss"
    require(
        is_ever_felt(0) or not is_ever_felt(1),
        f"`{hook}` multiplies by `options.weight`, and so does ouda, which squares it. Leave that to ouda.",
    )


def works_with_a_recalled_reference(aligner: Aligner) -> None:
    advice = "A recalled reference has a length of its own, and None as `trunk` and `rows`."
    with explaining("With a reference that a memory recalled", advice):
        Rig(aligner, source_free=True, beside=HeadRows()).fit().play(stream()[:2])


def works_without_a_reference(aligner: Aligner) -> None:
    with explaining("With None as the reference", "If it needs one, set `needs_reference = True`."):
        Rig(aligner, source_free=True).fit().play(stream()[:2])


def _tensors(argument: object) -> Iterator[tuple[str, Tensor]]:
    if isinstance(argument, Tensor):
        yield "values" if argument.is_floating_point() else "labels", argument
    if not isinstance(argument, Embedded | Reference | Answer):
        return
    name = "target" if isinstance(argument, Embedded) else type(argument).__name__.lower()
    for field in fields(argument):
        if isinstance(value := getattr(argument, field.name), Tensor):
            yield f"{name}.{field.name}", value
    if isinstance(argument, Answer):
        yield "answer.source_logits()", argument.source_logits()
    for index, view in enumerate(getattr(argument, "views", ())):
        yield from ((key.replace("target", f"target.views[{index}]"), each) for key, each in _tensors(view))
