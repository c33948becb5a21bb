"""How time and memory grow with the stream, the source, the classes and the sweep, on made-up features."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from ouda_core import Adapter
from timing import command, in_turn, line

_WIDTH = 2048
_STEPS = 100


def _features(samples: int, classes: int, seed: int = 1) -> tuple[np.ndarray, np.ndarray]:
    centres = np.random.default_rng(0).standard_normal((classes, _WIDTH), np.float32)
    random = np.random.default_rng(seed)
    labels = random.permutation(samples) % classes
    return np.maximum(centres[labels] + 2 * random.standard_normal((samples, _WIDTH), np.float32), 0), labels


def _file(scratch: Path, samples: int, classes: int) -> str:
    vectors, labels = _features(samples, classes)
    np.savez(file := scratch / f"{samples}-{classes}.npz", x=vectors, y=labels)
    return str(file)


def _fit(source: str) -> Adapter:
    return Adapter.fit({"source": source, "cache": False, "device": "cpu"})


def _stepping(scratch: Path, samples: int, classes: int) -> Callable[[int], object]:
    """A side that takes one more step of a newly fitted adapter."""
    adapter = _fit(_file(scratch, samples, classes))
    batches = torch.from_numpy(_features(36 * _STEPS, classes, seed=2)[0]).split(36)
    return lambda number: adapter.step(batches[number % _STEPS])


def _peak_alone(side: Callable[[int], object], steps: int) -> float:
    """Sides that take turns share one peak, so each is run alone first."""
    return in_turn({"alone": side}, steps)["alone"].peak_mb


def stream(scratch: Path) -> Iterator[str]:
    old = _stepping(scratch, 3100, 31)
    early_peak, late_peak = _peak_alone(old, _STEPS), _peak_alone(old, 9 * _STEPS)
    late, early = in_turn({"old": old, "new": _stepping(scratch, 3100, 31)}, _STEPS).values()
    late.peak_mb, early.peak_mb = late_peak, early_peak
    yield line("a step of `auto` after 1,000 steps against the first 100", late, early)


def source(scratch: Path, rounds: int) -> Iterator[str]:
    large, small = (_file(scratch, samples, 31) for samples in (31_000, 3100))
    timings = in_turn({"large": lambda _: _fit(large), "small": lambda _: _fit(small)}, rounds).values()
    yield line("fitting on 31,000 samples against 3,100", *timings)


def classes(scratch: Path, rounds: int) -> Iterator[str]:
    counts = {"31": 31, "310": 310, "1,000": 1000}
    peaks = [_peak_alone(_stepping(scratch, 5000, count), 10 * rounds) for count in counts.values()]
    timings = in_turn({name: _stepping(scratch, 5000, count) for name, count in counts.items()}, 10 * rounds)
    for timing, peak in zip(timings.values(), peaks, strict=True):
        timing.peak_mb = peak
    few = timings.pop("31")
    for name, timing in timings.items():
        yield line(f"a step of `auto` with {name} classes against 31", timing, few)


def sweep(scratch: Path) -> Iterator[str]:
    file = _file(scratch, 310, 31)

    def run(trials: int) -> None:
        base = {
            "source": file,
            "target": file,
            "backbone": {"iterations": 20},
            "cache": False,
            "snapshots": [],
        }
        (plan := scratch / f"{trials}.yaml").write_text(
            json.dumps({"base": base, "grid": {"seed": [*range(trials)]}})
        )
        command(sys.executable, "-m", "ouda_core", "sweep", plan, "--out", scratch / f"sweep-{trials}")

    timings = in_turn({"large": lambda _: run(100), "small": lambda _: run(10)}, 1, warm_up=0).values()
    yield line("a sweep of 100 trials against 10", *timings, "one round; the memory is the parent's")
