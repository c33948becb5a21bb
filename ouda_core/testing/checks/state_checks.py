"""Checks on the state of a memory or an aligner."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from torch import Tensor, nn

from ouda_core.interfaces.method import Memory
from ouda_core.interfaces.state import Stateful
from ouda_core.testing.attributes import contents, differing, held
from ouda_core.testing.checks.label_checks import teach
from ouda_core.testing.faults import Fault, explaining, first_difference, numbers_in, require, unchanged_by
from ouda_core.testing.rig import Rig, Subject, Trace, images, stream, usual_trace
from ouda_core.testing.second_device import DEVICE, SecondDevice, is_on_device

_SAVED_AFTER = 4
_MODULES_OWN = set(vars(nn.Module()))
_STATE_RULE = (
    "Only tensors, numbers, modules and their buffers are saved, under names that start with no underscore. "
    "Keep it in that form or, if it is a cache, rebuild it in `restore`."
)
_QUIET_STEPS, _MOST_STEPS, _FILLING_BATCH = 8, 200, 256


def state_survives_saving(subject: Subject) -> None:
    rig = Rig(subject).fit()
    for batches in ([], stream()[:_SAVED_AFTER]):
        for inputs in batches:
            rig.step(inputs)
        state = rig.live.state()
        for key, tensor in state.items():
            require(tensor.grad_fn is None, f"`self.{key}` holds on to the autograd graph: `.detach()` it.")
        advice = "Create modules and parameters in `setup`, in their final shape."
        with explaining("When it is saved and loaded", advice):
            loaded = rig.reloaded().live.state()
        key = first_difference(state, loaded)
        require(
            key is None,
            f"`self.{key}` is not the same after saving and loading. {advice} "
            "A `restore` of your own must call `super().restore(state)` and change nothing that is saved.",
        )


def no_hidden_state(subject: Subject) -> None:
    for cut in (0, _SAVED_AFTER):

        def pair(cut: int = cut) -> tuple[Rig, Rig]:
            original = Rig(subject).fit()
            for inputs in stream()[:cut]:
                original.step(inputs)
            return original, original.reloaded()

        if problem := _departure(pair()[1], subject, cut):
            culprit = _culprit(pair, subject, cut)
            raise Fault(f"A copy that was saved after {cut} steps and loaded {problem}. {culprit}")


def reset_returns_to_the_fitted_behaviour(subject: Subject) -> None:
    def used() -> Rig:
        (rig := Rig(subject).fit()).play(stream()[_SAVED_AFTER:])
        rig.engine.reset()
        return rig

    if problem := _departure(used(), subject, 0):
        raise Fault(
            f"After a reset it {problem}. {_culprit(lambda: (Rig(subject).fit(), used()), subject, 0)}"
        )


def a_loaded_copy_holds_the_same(subject: Subject) -> None:
    """What is read only after a long warm-up shows in no answer of a short stream."""
    original = Rig(subject).fit()

    def both() -> tuple[Rig, dict[str, Any], dict[str, Any]]:
        loaded = original.reloaded()
        # As after an undone step, which is when a cache is dropped.
        original.engine.undo(original.engine.mark())
        return loaded, contents(original.live), contents(loaded.live)

    lost = differing(*both()[1:])
    if not lost:
        for inputs in stream()[:2]:
            original.step(inputs)
        loaded, before, copied = both()
        for rig in (original, loaded):
            rig.step(stream()[2])
        after = contents(original.live)
        # A cache of something constant may stay: it is filled again, and no step changes it.
        changing = set(differing(before, after))
        lost = differing(after, contents(loaded.live)) + [
            p for p in differing(before, copied) if p in changing
        ]
    require(not lost, f"A copy that was saved and loaded differs in {_listed(lost[:1])}. {_STATE_RULE}")


def parameters_descend(subject: Subject) -> None:
    learner = (rig := Rig(subject).fit()).engine.live
    known = {id(each) for each in (*rig.live.parameters(), *learner.model.parameters())}
    for path, value in held(rig.live):
        require(
            not (isinstance(value, nn.Parameter) and value.requires_grad) or id(value) in known,
            f"`{path}` holds a parameter that no optimiser finds. Use an `nn.ModuleList` or an "
            "`nn.ParameterList`, under a name with no underscore, or else set `requires_grad` to False.",
        )


def state_is_bounded(subject: Subject) -> None:
    rig = Rig(subject).fit()
    capacity = rig.live.capacity(rig.engine.live.model) if isinstance(subject, Memory) else None
    size, steps = (16, 2 * _QUIET_STEPS) if capacity is None else (_FILLING_BATCH, _MOST_STEPS)
    peaks: dict[str, int] = {}
    grown, grown_at = "", 0
    for step in range(1, steps + 1):
        rig.step(images(size, step)[0])
        saved = sum(tensor.numel() for tensor in rig.live.state().values())
        require(
            capacity is None or saved <= capacity,
            f"After {step} steps its state holds {saved:,} numbers, but `capacity` says {capacity}. "
            "Drop old entries, or count every saved tensor and number in `capacity`.",
        )
        for name, value in vars(rig.live).items():
            if (count := numbers_in(value)) > peaks.get(name, 0):
                peaks[name], grown, grown_at = count, name, step
        if step >= max(grown_at, _QUIET_STEPS) + _QUIET_STEPS:
            return
    if capacity is not None:
        advice = "Drop old entries. If it only fills slowly, check an instance that is configured smaller."
    elif isinstance(subject, Memory):
        advice = "Give it a fixed size, or drop old entries and declare the limit in `capacity`."
    else:
        advice = "Give it a fixed size."
    raise Fault(f"`self.{grown}` still grows in step {grown_at}, with batches of {size}. {advice}")


def unchanging_tensors_do_not_change(subject: Subject) -> None:
    rig = Rig(subject).fit()
    learner = rig.engine.live

    def declared() -> Trace:
        return {
            key.split(".", 2)[2]: each for key, each in learner.state().items() if key in learner.unchanging
        }

    for name in rig.live.unchanging:
        require(
            hasattr(rig.live, name),
            f"`unchanging` has `{name}`, which is no attribute. It is a tuple of names.",
        )
    message = "`self.{}` changes on the stream, so take it out of `unchanging`."
    unchanged_by(lambda: rig.play(stream()), declared, message)


def stays_on_the_models_device(subject: Subject) -> None:
    advice = "Create tensors with `device=model.device`, and move there what comes from NumPy."
    with explaining("On a stand-in for a GPU", advice), SecondDevice():
        rig = Rig(subject, DEVICE).fit()
        for batches in ([], stream()):
            if batches and rig.engine.live.learning:
                teach(rig, 20, 0)
                teach(rig, 20, 1)
            rig.play(batches)
            for key, tensor in rig.live.state().items():
                require(
                    key.endswith(":number") or is_on_device(tensor), f"`self.{key}` is on the CPU. {advice}"
                )


def _departure(rig: Rig, subject: Subject, cut: int) -> str | None:
    """How the rig, which stands after `cut` steps, leaves the usual course."""
    past = tuple(f" of step {number + 1}" for number in range(cut))
    expected = {what: each for what, each in usual_trace(subject).items() if not what.endswith(past)}
    try:
        what = first_difference(expected, rig.play(stream()[cut:], first=cut + 1))
    except Exception as error:
        return f"fails with {type(error).__name__}: {error}"
    return what and f"goes on differently, first in {what}"


def _unsaved(owner: Any, prefix: str = "self.") -> Iterator[str]:
    """The path of each attribute that `state` passes over."""
    is_module = isinstance(owner, nn.Module)
    for name, value in [*vars(owner).items(), *(owner.named_children() if is_module else ())]:
        if name == "options" or (is_module and name in _MODULES_OWN):
            continue
        if isinstance(value, Stateful | nn.Module) and not name.startswith("_"):
            yield from _unsaved(value, f"{prefix}{name}.")
        elif is_module or name.startswith("_") or not isinstance(value, Tensor | int | float):
            yield prefix + name


def _culprit(pair: Callable[[], tuple[Rig, Rig]], subject: Subject, cut: int) -> str:
    """Mend the faulty rig with unsaved attributes of the sound one, and see which ones it takes."""

    def is_mended_by(paths: list[str]) -> bool:
        sound, faulty = pair()
        for learner in ("live", "fitted"):
            donors, takers = (getattr(rig.engine, learner) for rig in (sound, faulty))
            kind = "memories" if isinstance(sound.live, Memory) else "aligners"
            for path in paths:
                *parents, name = path.split(".")[1:]
                donor, taker = getattr(donors, kind)[0], getattr(takers, kind)[0]
                with suppress(AttributeError):
                    for parent in parents:
                        donor, taker = getattr(donor, parent), getattr(taker, parent)
                    if hasattr(donor, name):
                        setattr(taker, name, getattr(donor, name))
                    else:
                        delattr(taker, name)
        return _departure(faulty, subject, cut) is None

    paths = list(dict.fromkeys(path for rig in pair() for path in _unsaved(rig.live)))
    if not paths:
        return "Keep all state in attributes of the instance, and draw only from torch's global generator."
    guilty = next(([path] for path in paths if is_mended_by([path])), None)
    if guilty is None and not is_mended_by(paths):
        return f"Look at {_listed(paths)}, and at class and global variables. {_STATE_RULE}"
    guilty = guilty or [path for path in paths if not is_mended_by([each for each in paths if each != path])]
    return f"The cause is {_listed(guilty or paths)}, which `restore` does not bring back. {_STATE_RULE}"


def _listed(paths: list[str]) -> str:
    return " and ".join(f"`{path}`" for path in paths)
