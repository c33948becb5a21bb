"""Checks on the hooks that only a memory has."""

import gc
import weakref
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.method import Memory, Notice
from ouda_core.support.errors import UserError
from ouda_core.testing.checks.isolation_checks import other_generators
from ouda_core.testing.faults import (
    Fault,
    described,
    explaining,
    first_difference,
    require,
    same,
    unchanged_by,
)
from ouda_core.testing.rig import CLASSES, WIDTH, Rig, images, stream, usual_trace


def corrections_are_well_formed(memory: Memory) -> None:
    require(memory.has("correct_layer"), "`survey_layer` is called only for a memory with `correct_layer`.")

    def spy(_: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        corrected, values = call(), arguments[2]
        require(
            described(corrected) == described(values),
            f"`correct_layer` turns {described(values)} into {described(corrected)}. Keep its form.",
        )
        require(corrected.isfinite().all(), "`correct_layer` gives NaN or infinity. Guard its divisions.")
        return corrected

    Rig(memory, correct_layer=spy).fit().play([images(1, 0)[0], *stream()])
    rig, probe = Rig(memory).fit(), images(9, 50)[0]
    require(
        torch.allclose(rig.predict(probe), rig.predict(probe, fitted=True), atol=1e-5),
        "`correct_layer` changes the answers before the first step, when they must be the source model's.",
    )


def only_tracking_changes_the_state(memory: Memory) -> None:
    def spy(live: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        message = "`correct_layer` changes `self.{}` although `track` is false."
        return call() if arguments[3] else unchanged_by(call, live.state, message)

    Rig(memory, correct_layer=spy).fit().play(stream())


def recall_is_well_formed(memory: Memory) -> None:
    def spy(_: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        pair = call()
        require(
            isinstance(pair, tuple | list) and [isinstance(each, Tensor) for each in pair] == [True, True],
            f"`recall` returns {described(pair)}. Return two tensors: features and labels.",
        )
        features, labels = pair
        require(
            features.dtype == torch.float32 and features.shape[1:] == (WIDTH,) and len(features),
            f"`recall` gives features as {described(features)}. "
            f"Give float32, in one or more rows of `model.width` ({WIDTH}), also before the first step.",
        )
        require(
            features.isfinite().all(), "`recall` gives features that are not finite. Guard its divisions."
        )
        require(
            labels.dtype == torch.int64 and labels.shape == (len(features),),
            f"`recall` gives labels as {described(labels)}. Give one int64 for each row of features.",
        )
        require(
            0 <= labels.min() <= labels.max() < CLASSES,
            f"`recall` gives the labels {labels.unique().tolist()}. Keep them from 0 to `model.classes` − 1.",
        )
        return pair

    Rig(memory, recall=spy).fit().play([*stream(), images(1, 0)[0]])


def observe_returns_a_notice_or_none(memory: Memory) -> None:
    def spy(_: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        notice = call()
        require(
            notice is None or (isinstance(notice, Notice) and isinstance(notice.message, str)),
            f"`observe` returns {described(notice)}. Return None, or `Notice('a message')`.",
        )
        return notice

    Rig(memory, observe=spy).fit().play(stream())


def leaves_the_weights_alone(memory: Memory) -> None:
    def spy(_: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        message = "`observe` writes to `{}`, so `leaves_weights` must be False."
        return unchanged_by(call, arguments[0].state_dict, message)

    Rig(memory, observe=spy).fit().play(stream()[:3])


def refine_gives_logits(memory: Memory) -> None:
    def spy(_: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        logits, shape = call(), tuple(arguments[1].logits.shape)
        require(
            isinstance(logits, Tensor) and logits.is_floating_point() and logits.shape == shape,
            f"`refine` returns {described(logits)}. Return floats shaped like `answer.logits`: {shape}.",
        )
        require(logits.softmax(1).isfinite().all(), "`refine` gives NaN or +inf. Guard its divisions.")
        return logits

    Rig(memory, refine=spy).fit().play([*stream(), images(1, 0)[0]])


def refine_changes_nothing(memory: Memory) -> None:
    def spy(live: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        drawn, others = torch.get_rng_state(), other_generators()
        logits = unchanged_by(call, live.state, "`refine` changes `self.{}`. Move that to `observe`.")
        require(
            torch.equal(drawn, torch.get_rng_state()) and others == other_generators(),
            "`refine` draws random numbers. Draw them in `setup` or `observe`, and keep them as state.",
        )
        return logits

    Rig(memory, refine=spy).fit().play(stream()[:4])
    # A cache may be filled in `refine`, so what is not saved is judged by its effect.
    undisturbed, asked = usual_trace(memory), Rig(memory).fit()
    for number, inputs in enumerate(stream()):
        other = asked.engine.receive(images(11, 60 + number, [2], shift=1.0)[0])
        asked.engine.answer(other)
        asked.engine.preview(other)
        found = asked.step(inputs).items()
        require(
            all(same(each, undisturbed[f"the {what} of step {number + 1}"]) for what, each in found),
            f"Answering another batch in between changes the result of step {number + 1}. "
            "`refine` remembers something in an attribute that is not saved: move that to `observe`.",
        )


def refine_answers_each_sample_on_its_own(memory: Memory) -> None:
    rig = Rig(memory).fit()
    inputs, labels = images(12, 70, shift=1.0)
    inputs = inputs[labels.argsort()]
    for batches in ([], stream()[:5]):
        for batch in batches:
            rig.step(batch)
        together = rig.predict(inputs).softmax(1)
        alone = torch.cat([rig.predict(sample[None]) for sample in inputs]).softmax(1)
        gap = float((together - alone).abs().max())
        require(
            gap <= 1e-4,
            f"In `predict`, a sample's probabilities move by {gap:.2g} with the rest of its batch, which "
            'leaks labels from sorted rows. Use other rows only if `answer.moment != "predict"`.',
        )


def exportable_answers_alike(memory: Memory) -> None:
    rig, probe = Rig(memory).fit(), images(9, 50)[0]
    rig.play(stream()[:3])
    learner, expected = rig.engine.live, rig.predict(probe).softmax(1)
    message = "`exportable` changes `self.{}`. Return a changed copy instead."
    try:
        twin = unchanged_by(lambda: rig.live.exportable(learner.model), rig.live.state, message)
    except UserError:
        return
    learner.memories, learner.correcting = [twin], [twin] * len(learner.correcting)
    gap = float((rig.predict(probe).softmax(1) - expected).abs().max())
    require(gap <= 1e-4, f"What `exportable` returns departs from `predict` by {gap:.2g} in a probability.")


def lets_go_of_the_source(memory: Memory) -> None:
    rig = Rig(memory)
    source = rig.source()
    watched = weakref.ref(source)
    rig.engine.consolidate(source)
    del source

    def is_gone() -> bool:
        if watched() is not None:
            gc.collect()
        return watched() is None

    # What nothing refers to cannot be read later.
    if is_gone():
        return
    holder = "A class or global variable"
    for name in list(vars(rig.live)):
        delattr(rig.live, name)
        if is_gone():
            holder = f"`self.{name}`"
            break
    raise Fault(
        f"{holder} keeps the source after `consolidate`. Copy what it needs into tensors there, "
        "or set `needs_source = True` and use the batch that `penalty` gets."
    )


def works_without_consolidation(memory: Memory) -> None:
    advice = "Create its state in `setup`, or leave `needs_consolidation` true."
    with explaining("With no source to consolidate", advice):
        rig = Rig(memory)
        rig.engine.consolidate(None)
        rig.play(stream()[:4])


def once_changes_no_result(memory: Memory) -> None:
    expected = usual_trace(memory)
    with mock.patch.object(Embedded, "once", lambda batch, compute: compute(batch)):
        what = first_difference(expected, Rig(memory).fit().play(stream()))
    require(
        what is None,
        f"Computing again what `target.once` keeps changes {what}. Keep there only what `observe` does not "
        "change, and do not write to it.",
    )
