"""Whether the source could have given a stream of pictures, signals, texts or feature vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from ouda_core.drift.samples.groups import SMALLEST_GROUP, Groups, dots
from ouda_core.drift.samples.limits import WILDEST, Limits
from ouda_core.drift.samples.looks import looks
from ouda_core.drift.samples.mix import Mix
from ouda_core.drift.witness import Finding, Record, Witness

FEWEST_SAMPLES = 20
_MOST_SAMPLES, _MOST_NUMBERS = 8192, 2**23
_HELD_OUT = 0.4
# A smaller source is split three times, since a few odd samples on one side can raise a limit by half.
_STEADY_SOURCE = 2000
# In samples. The short mean sees a strong drift begin, and the long one sees a mild one.
_HORIZONS = np.array([[32.0], [128.0]])
# An earlier sample has under a ten-trillionth of the latest one's weight.
_REMEMBERED = 4096
# Standard errors, on top of a limit that few streams of the source come near.
_CHANCE = 3.0
# An alarm lasts until the stream is back within this part of the limit, so that it does not flicker.
_RELEASE = 0.8
# Samples nearer than this part of their usual distance from a group are one sample, seen again.
_REPEAT = 0.15
# So many waves count the repeats to within a tenth.
_WAVES = 128


@dataclass(frozen=True)
class SampleWitness(Witness):
    """Looks at how each sample lies from the nearest group of source samples.

    A new mix of classes, or more of one part of the source, only fills other groups. A change in the
    measuring moves the samples off their groups, and shows in one of two means:

    - *agreement*, the cosine between the directions in which two samples lie from their groups;
    - *strangeness*, the standard score of a sample's log distance, which may be too high or too low.
    """

    name: ClassVar[str] = "samples"

    groups: Groups
    limits: Limits
    mix: Mix

    @classmethod
    def rehearse(cls, rows: np.ndarray, labels: np.ndarray) -> Self | None:
        """None for a source with fewer than `FEWEST_SAMPLES` different samples."""
        chosen = _shuffled(rows)[: max(min(_MOST_SAMPLES, _MOST_NUMBERS // rows.shape[1]), FEWEST_SAMPLES)]
        if len(chosen) < FEWEST_SAMPLES:
            return None
        rows, labels = rows[chosen].astype(np.float64), labels[chosen]
        trials = [_trial(rows, labels, seed) for seed in range(3 if len(rows) < _STEADY_SOURCE else 1)]
        groups, limits = sorted(trials, key=lambda each: each[1].agreement)[len(trials) // 2]
        return cls(groups, limits, Mix.of(groups.points(rows), labels))

    @property
    def width(self) -> int:
        return len(self.groups.centre)

    @staticmethod
    def summarise(pictures: np.ndarray) -> np.ndarray:
        return looks(pictures)

    def see(self, record: Record, rows: np.ndarray) -> Record:
        rows = rows[-_REMEMBERED:]
        rows = rows[np.isfinite(rows).all(1)]
        if not len(rows):
            return record
        points, limits = self.groups.points(rows), self.limits
        directions, distances, kinds = self.groups.leave(points)
        # Random Fourier features of a narrow kernel: only the waves of a sample's repeats add up.
        phases = points @ _waves(points.shape[1]) / np.float32(_REPEAT * np.exp(limits.distance))
        each = {
            "weight": np.ones(len(rows)),
            "strangeness": ((distances - limits.distance) / limits.spread).clip(-WILDEST, WILDEST),
            "direction": directions,
            "point": points,
            "kinds": kinds[:, None] == np.arange(self.groups.kinds.max() + 1),
            "waves": np.concatenate([np.cos(phases), np.sin(phases)], 1),
        }
        weights = np.exp(np.arange(-len(rows), 1) / _HORIZONS)
        after = {
            name: weights[:, :1] * record.get(name, 0) + weights[:, 1:] @ values.reshape(len(rows), -1)
            for name, values in each.items()
        }
        return after | {"drift": self._drift(after, is_on=record.get("drift", 0) > 1)}

    def _drift(self, sums: Record, *, is_on: bool | np.ndarray) -> np.ndarray:
        limits, weight = self.limits, sums["weight"][:, 0]
        # Each is a mean over all pairs of samples. `same` is 1 over the number of different samples.
        agreement, crowding, waves = (
            dots(sums[name], sums[name]) / weight**2 for name in ("direction", "kinds", "waves")
        )
        same = waves / _WAVES
        allowed = limits.agreement + limits.crowded_agreement * np.maximum(crowding - same, 0)
        error = np.sqrt((2 * limits.scatter + 1 / _WAVES) * same**2 + 4 * allowed * limits.scatter * same)
        strangeness = sums["strangeness"][:, 0] / weight
        bound = np.where(strangeness > 0, limits.strangest, -limits.plainest)
        if is_on:
            ratios = (agreement - same) / (_RELEASE * allowed), np.abs(strangeness) / (_RELEASE * bound)
            return np.max(ratios, axis=0)[-1:].max(initial=self._drift(sums, is_on=False))
        ratios = (
            (agreement - same) / (allowed + _CHANCE * error),
            np.abs(strangeness) / (bound + _CHANCE * np.sqrt(same)),
        )
        return np.max(ratios)

    def finding(self, record: Record) -> Finding:
        if not record:
            return Finding(drift=0.0, alarm=False, cause=None)
        if (drift := float(record["drift"])) > 1:
            return Finding(drift=drift, alarm=True, cause="measuring")
        weight, waves = record["weight"][-1, 0], record["waves"][-1]
        cause = self.mix.cause(record["point"][-1] / weight, _WAVES * weight**2 / (waves @ waves))
        return Finding(drift=drift, alarm=False, cause=cause)

    def lines(self, names: Sequence[str] | None = None) -> list[str]:
        limits = self.limits
        alone = limits.agreement + limits.crowded_agreement
        return [
            f"The source is kept as {len(self.groups.means)} groups of like samples, by {self.width} "
            "numbers of each. A new mix of classes, or more of one part of the source, is left alone.",
            "The alarm sounds when the samples lie off those groups in one direction: with a mean cosine "
            f"above {limits.agreement:.3f}, or {alone:.3f} if they are of one class.",
            f"It also sounds when they lie over {np.exp(limits.strangest * limits.spread):.2f} or under "
            f"{np.exp(limits.plainest * limits.spread):.2f} times as far from them as the source's do.",
        ]

    def state(self) -> dict[str, np.ndarray]:
        arrays = {
            f"{name}.{each.name}": getattr(part, each.name)
            for name, part in (("groups", self.groups), ("mix", self.mix))
            for each in fields(part)
        }
        return arrays | {"limits": np.array(astuple(self.limits))}

    @classmethod
    def of_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        return cls(
            Groups(*(state[f"groups.{each.name}"] for each in fields(Groups))),
            Limits(*state["limits"].tolist()),
            Mix(*(state[f"mix.{each.name}"] for each in fields(Mix))),
        )


def _shuffled(rows: np.ndarray) -> np.ndarray:
    """The places of the different finite rows, in a random order that does not depend on the given one."""
    finite = np.flatnonzero(np.isfinite(rows).all(1))
    whole = np.ascontiguousarray(rows[finite]).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    return np.random.default_rng(0).permutation(finite[np.unique(whole, return_index=True)[1]])


def _trial(rows: np.ndarray, labels: np.ndarray, seed: int) -> tuple[Groups, Limits]:
    random = np.random.default_rng(seed)
    # Class by class, so that each has its share of the held-out rows.
    order = np.lexsort([random.random(len(rows)), labels])
    is_held = _held_out(labels[order])
    known, held = order[~is_held], random.permutation(order[is_held])
    groups = Groups.of(rows[known], labels[known])
    fewest = max(int(np.unique(labels[known], return_counts=True)[1].min()), SMALLEST_GROUP)
    return groups, Limits.of(groups, rows[known], rows[held], labels[held], fewest)


def _held_out(labels: np.ndarray) -> np.ndarray:
    """Among sorted labels. A small class keeps enough for a group, if enough are left for the limits."""
    evenly = np.diff(np.floor(_HELD_OUT * np.arange(len(labels) + 1))) > 0
    counts, place = np.bincount(labels)[labels], np.arange(len(labels)) - labels.searchsorted(labels)
    is_small = (counts >= SMALLEST_GROUP) & (counts < 2 * SMALLEST_GROUP)
    sparing = np.where(is_small, place >= SMALLEST_GROUP, evenly)
    return sparing if sparing.sum() >= max(evenly.sum() / 2, _HELD_OUT * FEWEST_SAMPLES) else evenly


@lru_cache(maxsize=4)
def _waves(width: int) -> np.ndarray:
    """From the generator whose numbers NumPy has frozen, since a saved record goes on with them."""
    return np.random.RandomState(0).standard_normal((width, _WAVES)).astype(np.float32)
