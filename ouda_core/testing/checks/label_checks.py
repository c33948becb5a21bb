"""Checks on a memory that learns from late labels."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ouda_core.interfaces.method import Memory
from ouda_core.testing.faults import described, first_difference, require, unchanged_by
from ouda_core.testing.rig import Rig, images, stream

_ROUNDS, _FILLING_BATCH = 12, 256


def teach(rig: Rig, samples: int, seed: int) -> None:
    inputs, labels = images(samples, seed, shift=2.0)
    batch = rig.engine.receive(inputs)
    kept = rig.engine.remember(rig.engine.step(batch), batch)
    failures = [each for each in rig.engine.learn(kept, labels) if "not finite" in each]
    require(not failures, "`learn_from_labels` leaves NaN or infinity in the state. Guard its divisions.")


def keeps_a_row_for_each_sample(memory: Memory) -> None:
    require(
        memory.has("learn_from_labels"), "`keep_for_labels` serves only a memory with `learn_from_labels`."
    )
    shapes = set()

    def spy(live: Memory, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        kept = unchanged_by(call, live.state, "`keep_for_labels` changes `self.{}`. Move that to `observe`.")
        require(
            isinstance(kept, Tensor) and kept.shape[:1] == (len(arguments[1]),),
            f"`keep_for_labels` returns {described(kept)}. Return a tensor with one row for each sample.",
        )
        shapes.add(kept.shape[1:])
        require(len(shapes) == 1, "The rows of `keep_for_labels` change their shape. Keep it the same.")
        return kept

    rig = Rig(memory, keep_for_labels=spy).fit()
    for seed, samples in enumerate((1, 20, 7)):
        teach(rig, samples, seed)


def what_labels_teach_is_saved_and_reset(memory: Memory) -> None:
    taught = Rig(memory).fit()
    for seed in range(3):
        teach(taught, 20, seed)
    loaded, advice = taught.reloaded(), "Keep what it learns in attributes that are saved."
    what = first_difference(taught.play(stream()[-3:]), loaded.play(stream()[-3:]))
    require(what is None, f"After labels, a saved and loaded copy differs in {what}. {advice}")
    taught.engine.reset()
    what = first_difference(Rig(memory).fit().play(stream()[-3:]), taught.play(stream()[-3:]))
    require(what is None, f"After labels and a reset, it differs from a new one in {what}. {advice}")


def what_labels_teach_is_bounded(memory: Memory) -> None:
    rig, sizes = Rig(memory).fit(), []
    for seed in range(_ROUNDS):
        teach(rig, _FILLING_BATCH, seed)
        sizes.append(sum(tensor.numel() for tensor in rig.live.state().values()))
    capacity = rig.live.capacity(rig.engine.live.model)
    require(
        sizes[-1] <= (sizes[0] if capacity is None else capacity),
        f"After {_ROUNDS * _FILLING_BATCH:,} labels its state holds {sizes[-1]:,} numbers, but `capacity` "
        f"says {capacity}. Drop old entries, and declare the limit there.",
    )
