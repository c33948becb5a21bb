"""How time and memory grow with the stream, the source, the classes and the sweep, on made-up features."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from ouda_core import Adapter
from timing import Timing, command, in_turn, line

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


def stream(scratch: Path) -> Iterator[str]:
    adapter = _fit(_file(scratch, 3100, 31))
    batches = torch.from_numpy(_features(36 * _STEPS, 31, seed=2)[0]).split(36)
    sides = {"step": lambda number: adapter.step(batches[number % _STEPS])}
    early = in_turn(sides, _STEPS)["step"]
    late = in_turn(sides, _STEPS, warm_up=8 * _STEPS)["step"]
    yield line("a step of `auto`, the tenth hundred against the first", late, early)


def source(scratch: Path, rounds: int) -> Iterator[str]:
    large, small = (_file(scratch, samples, 31) for samples in (31_000, 3100))
    timings = in_turn({"large": lambda _: _fit(large), "small": lambda _: _fit(small)}, rounds).values()
    yield line("fitting on 31,000 samples against 3,100", *timings)


def classes(scratch: Path, rounds: int) -> Iterator[str]:
    def steps(count: int) -> Timing:
        adapter = _fit(_file(scratch, 5000, count))
        batches = torch.from_numpy(_features(36 * (10 * rounds + 1), count, seed=2)[0]).split(36)
        return in_turn({"step": lambda number: adapter.step(batches[number])}, 10 * rounds)["step"]

    few = steps(31)
    for count in (310, 1000):
        yield line(f"a step of `auto` with {count:,} classes against 31", steps(count), few)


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
