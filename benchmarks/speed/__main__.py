"""Measure ouda's speed against plain PyTorch and its peers: python benchmarks/speed DATA [ROW ...]

It needs Linux, the `peers` extra and an idle machine. Each row runs in a process of its own.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1] / "auto"))  # Its networks serve here too.

import growth
import networks
import serving
import vectors
from photos import Photos
from timing import HEADER, command, hardware, in_turn, line

TARGETS = ("run", "threads", "pipeline", "singly", "fleet")


def start_up(rounds: int) -> Iterator[str]:
    ouda = Path(sys.executable).with_name("ouda")
    sides = {
        "--help": lambda _: command(ouda, "--help"),
        "list": lambda _: command(ouda, "list"),
        "torch": lambda _: command(sys.executable, "-c", "import torch"),
    }
    timings = in_turn(sides, 2 * rounds)
    for word in ("--help", "list"):
        yield line(f"`ouda {word}` against `import torch`", timings[word], timings["torch"])


def all_rows(data: Path, scratch: Path, rounds: int, device: str) -> dict[str, Callable[[], Iterator[str]]]:
    def photos() -> Photos:
        return Photos(data, scratch, device)

    return {
        "run": lambda: serving.whole_run(data, scratch),
        "threads": lambda: serving.threads(data, rounds),
        "pipeline": serving.pipeline,
        "singly": lambda: serving.singly(data),
        "fleet": serving.fleet,
        "auto": lambda: networks.auto(photos(), rounds),
        "tent": lambda: networks.tent(photos(), rounds),
        "frozen": lambda: networks.distillation(photos(), rounds, "bottleneck"),
        "last-stage": lambda: networks.distillation(photos(), rounds, "last-stage"),
        "all": lambda: networks.distillation(photos(), rounds, "all"),
        "folder": lambda: networks.folder(photos(), rounds),
        "coral": lambda: vectors.coral(data),
        "lookups": lambda: vectors.lookups(data, rounds),
        "start-up": lambda: start_up(rounds),
        "compile": lambda: networks.option(photos(), rounds, "compile", True),
        "bfloat16": lambda: networks.option(photos(), rounds, "precision", "bfloat16"),
        "stream": lambda: growth.stream(scratch),
        "source": lambda: growth.source(scratch, rounds),
        "classes": lambda: growth.classes(scratch, rounds),
        "sweep": lambda: growth.sweep(scratch),
    }


def measure(name: str, data: Path, rounds: int, device: str) -> None:
    if name in TARGETS:
        torch.set_num_threads(1)
        threadpool_limits(1)
    with tempfile.TemporaryDirectory() as scratch:
        for each in all_rows(data, Path(scratch), rounds, device)[name]():
            print(each, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10/, office31/ and office31-resnet50/")
    parser.add_argument("rows", nargs="*", help=f"by default all; `targets` stands for {', '.join(TARGETS)}")
    parser.add_argument("--rounds", type=int, default=3, help="of the slow rows; the quick ones take more")
    parser.add_argument("--device", default="cpu", help="for the rows on ResNet-50")
    arguments = parser.parse_args()
    names = list(all_rows(Path(), Path(), 0, ""))
    rows = [each for name in arguments.rows for each in (TARGETS if name == "targets" else [name])] or names
    if unknown := set(rows) - set(names):
        parser.error(f"no row {unknown.pop()}: choose from {', '.join(names)}")
    gpu = [] if arguments.device == "cpu" else [torch.cuda.get_device_name(arguments.device)]
    print(hardware([*gpu, f"torch {torch.__version__}"]))
    for header, own in groupby(rows, lambda name: serving.HEADER if name in TARGETS else HEADER):
        print(f"\n{header}", flush=True)
        for name in own:
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                pool.submit(
                    measure, name, arguments.data.resolve(), arguments.rounds, arguments.device
                ).result()


if __name__ == "__main__":
    main()
