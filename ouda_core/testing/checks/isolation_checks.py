"""Checks that a memory or an aligner leaves alone what is not its own."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ouda_core.interfaces.model import Model
from ouda_core.testing.attributes import contents, differing
from ouda_core.testing.checks.hook_checks import hooks_of
from ouda_core.testing.checks.label_checks import teach
from ouda_core.testing.checks.name_checks import names_used, own_classes
from ouda_core.testing.faults import first_difference, require
from ouda_core.testing.rig import Rig, Spy, Subject, images, stream, usual_trace

# Past a warm-up, or the point where a buffer is full and starts to choose.
_LARGE_BATCHES = (256,) * 4 + (20,)
_UNUSUAL_SEED = 0x5EED
_USE_TORCH = "Take random numbers from torch's global generator, as `torch.rand` does: ouda seeds it."


def other_generators() -> dict[str, object]:
    """The state of the global generators that the adapter does not own."""
    _, keys, *position = np.random.get_state()
    return {
        "NumPy's generator": (np.asarray(keys).tobytes(), position),
        "Python's `random`": random.getstate(),
    }


@contextmanager
def _stirred() -> Iterator[None]:
    """A component that seeds them again would otherwise leave them as its last check did."""
    numpys, pythons = np.random.get_state(), random.getstate()
    np.random.seed(_UNUSUAL_SEED)
    random.seed(_UNUSUAL_SEED)
    try:
        yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)


def _switches(model: Model) -> dict[str, object]:
    return {
        "torch's seed, so that every call draws the same numbers": torch.initial_seed(),
        "torch's grad mode": torch.is_grad_enabled(),
        "torch's default type": torch.get_default_dtype(),
        "the model's `training` mode": [each.training for each in model.modules()],
        "`requires_grad` of the model's weights": [each.requires_grad for each in model.parameters()],
    }


def leaves_global_state_alone(subject: Subject) -> None:
    models: list[Model] = []

    def spy_on(hook: str) -> Spy:
        def spy(live: Subject, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
            models[:] = arguments[:1] if isinstance(arguments[0], Model) else models
            model, dtype = models[0], torch.get_default_dtype()
            before, others, drawn = _switches(model), other_generators(), torch.get_rng_state()
            result, after = call(), _switches(model)
            torch.set_default_dtype(dtype)
            for what in differing(before, after):
                require(False, f"`{hook}` changes {what}. Leave that to ouda, or put it back.")
            for what in differing(others, other_generators()):
                require(False, f"`{hook}` uses {what}, which is neither seeded nor saved. {_USE_TORCH}")
            # `recompute` draws for the other parts.
            silent = (
                live.draws is not False or hook == "adjust_gradients" or drawn.equal(torch.get_rng_state())
            )
            require(silent, f"`{hook}` draws random numbers, so `draws` must be True.")
            return result

        return spy

    learns = hasattr(subject, "has") and subject.has("learn_from_labels")
    hooks = ["setup", *hooks_of(subject), *["learn_from_labels"] * learns]
    with _stirred():
        rig = Rig(subject, source_free=False, beside=None, **{hook: spy_on(hook) for hook in hooks}).fit()
        for seed, size in enumerate(_LARGE_BATCHES):
            teach(rig, size, seed) if learns else rig.step(images(size, seed, shift=2.0)[0])


def shared_variables(subject: Subject) -> dict[str, list[Any]]:
    """What its classes hold, and the global variables that their methods name."""
    found, used = dict[str, list[Any]](), names_used(subject)
    for kind in own_classes(subject):
        for name, value in vars(kind).items():
            if not name.startswith(("__", "_abc")):
                found |= contents(value, f"{kind.__name__}.{name}")
        module = vars(sys.modules[kind.__module__]) if kind.__module__ in sys.modules else {}
        for name in sorted(used & module.keys()):
            if not callable(value := module[name]) and type(value).__module__ != "logging":
                found |= contents(value, name)
    return found


def same_seed_same_result(subject: Subject) -> None:
    first = usual_trace(subject)
    # Only now, since a cache may have filled.
    others, shared = other_generators(), shared_variables(subject)
    second = Rig(subject).fit().play(stream())
    if what := first_difference(first, second):
        drawn = differing(others, other_generators())
        cause = f"It draws from {drawn[0]}." if drawn else "Keep nothing in a class or global variable."
        require(False, f"Two runs with one seed differ in {what}. {cause} {_USE_TORCH}")
    for path in differing(shared, shared_variables(subject)):
        require(False, f"`{path}` changes with each run, and all instances share it. Create it in `setup`.")
