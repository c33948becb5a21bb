"""The default on a wide head, many classes and a large batch, against limits: python benchmarks/speed/size.py

It needs Linux and no data. Times are the processor's, on one thread, so that a busy machine changes little.
"""

import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from ouda_core import Adapter

Row = tuple[str, str, str, bool]
"""The work, what was measured, the limit, and whether that holds."""

_ROUNDS = 3


def _seconds(work: Callable[[], object]) -> float:
    start = process_time()
    work()
    return process_time() - start


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _vectors(samples: int, classes: int, width: int) -> tuple[nn.Module, Tensor, Tensor]:
    """A linear head that is right about most of them, the samples and their labels."""
    centres = torch.randn(classes, width, generator=torch.Generator().manual_seed(0)) * 4 / width**0.5
    head, labels = nn.Linear(width, classes), torch.randperm(samples) % classes
    head.load_state_dict({"weight": centres, "bias": -centres.square().sum(1) / 2})
    return nn.Sequential(head), centres[labels] + torch.randn(samples, width), labels


def _flattening(side: int) -> nn.Module:
    layers = [nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(4), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(side * side, 2)).eval()


def wide_head() -> Iterator[Row]:
    def wrap_and_save(side: int, file: Path) -> None:
        source = torch.randn(40, 3, side, side), torch.arange(40) % 2
        Adapter.wrap(_flattening(side), source=source, device="cpu").save(file, overwrite=True)

    with tempfile.TemporaryDirectory() as folder:
        wrap_and_save(8, file := Path(folder, "model.ouda"))  # Imports what is needed.
        before = _peak_mb()
        seconds = _seconds(partial(wrap_and_save, 112, file))
        grown, size = _peak_mb() - before, file.stat().st_size / 1e6
    yield (
        "`wrap` and `save` of a network that flattens 12,544 features into its head, 40 source pictures",
        f"{seconds:.1f} s, {grown:.0f} MB more memory, a file of {size:.1f} MB",
        "5 s, 500 MB, 20 MB",
        seconds <= 5 and grown <= 500 and size <= 20,
    )


def _ratio(work: str, small: Callable[[], float], large: Callable[[], float], limit: int) -> Row:
    """Of each side's best time."""
    few, many = map(min, zip(*((small(), large()) for _ in range(_ROUNDS)), strict=True))
    return work, f"{many / few:.1f} times ({many:.2f} s, {few:.3f} s)", f"{limit} times", many <= limit * few


def many_classes() -> Iterator[Row]:
    def wrap(classes: int, width: int) -> float:
        head, *source = _vectors(10 * classes, classes, width)
        return _seconds(lambda: Adapter.wrap(head, source=source, device="cpu"))

    for width in (64, 512):
        work = f"`wrap` with 1,000 classes against 100, ten samples of each, {width} columns"
        yield _ratio(work, partial(wrap, 100, width), partial(wrap, 1000, width), 20)


def large_batch() -> Iterator[Row]:
    def step(adapter: Adapter, samples: int, width: int, drift: float) -> float:
        return _seconds(partial(adapter.fork().step, _vectors(samples, 10, width)[1] + drift))

    for width in (64, 512):
        head, *source = _vectors(1000, 10, width)
        adapter = Adapter.wrap(head, source=source, device="cpu")
        for kind, drift in (("clean", 0), ("drifted", 1)):
            sides = (partial(step, adapter, samples, width, drift) for samples in (10_000, 100_000))
            yield _ratio(f"one batch of 100,000 vectors against 10,000, {width} columns, {kind}", *sides, 12)


def _measured(part: Callable[[], Iterator[Row]]) -> list[Row]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        return list(part())


def main() -> int:
    print("| work | measured | limit | holds |\n|---|---|---|---|", flush=True)
    missed = False
    for part in (wide_head, many_classes, large_batch):
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            for work, found, limit, holds in pool.submit(_measured, part).result():
                print(f"| {work} | {found} | {limit} | {'yes' if holds else 'no'} |", flush=True)
                missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
