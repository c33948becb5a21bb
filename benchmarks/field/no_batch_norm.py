"""`auto` beside the field's methods on two networks without batch norm.

Each method gets the best of a few values of its main setting, by the labels of shuffled streams that are
also scored. OUT/scores.json keeps what is finished: delete a method's lines to measure it again.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "auto"))  # Its networks and streams serve here too.

from ouda_core import Adapter
from outside import networks, streams

BATCH, SOURCE_SAMPLES = 36, 1000
ORDERS = ("shuffled", "sorted")
# Correcting a picture's spectrum does much good on the first, and harm on the second.
CORRUPTIONS = ("gaussian_noise", "snow")
SETTINGS = {"source-only": (None,), "auto": (None,), "neo": (None, 100, 600)}


@dataclass(frozen=True)
class Case:
    load: Callable[[Path], networks.Trained]
    stream: Callable[..., streams.Stream]
    length: int
    """The streams are cut short, since descents are slow on a CPU."""
    corruptions: tuple[str, ...]
    rates: dict[str, tuple[float, ...]]
    """Among them one of the authors'."""


CASES = {
    # Rates above the defaults make every answer one class.
    "layer-norm": Case(
        networks.cifar_layer_norm,
        streams.cifar,
        540,
        CORRUPTIONS,
        {
            "tent": (1e-3, 2e-4, 4e-5),
            "sar": (2.5e-4, 5e-5, 1e-5),
            "roid": (1e-3, 2e-4, 4e-5),
            "deyo": (2.5e-4, 5e-5, 1e-5),
            "zerosiam": (2.5e-2, 2.5e-3, 2.5e-4),
        },
    ),
    # Higher rates make up for streams that are far shorter than the papers'.
    "vit-tiny": Case(
        networks.vit_tiny,
        streams.imagenet,
        216,
        CORRUPTIONS[:1],
        {
            "tent": (1e-3, 4e-3),
            "sar": (1e-3, 1e-2),
            "roid": (1e-3, 4e-3),
            "deyo": (1e-3, 1e-2),
            "zerosiam": (1e-2, 5e-2),
        },
    ),
}


def method_of(name: str, setting: float | None) -> Any:
    if setting is None:
        return name
    if name == "neo":
        return {"name": name, "memories": {"centre": {"horizon": setting}}}
    return {"name": name, "optimizer": {"learning_rate": setting}}


@lru_cache(maxsize=1)
def adapter_for(data: Path, case: str, name: str, setting: float | None, precision: str) -> Adapter:
    """Only `auto` has a use for the source."""
    trained = CASES[case].load(data)
    rows = np.random.default_rng(0).permutation(len(trained.labels))[:SOURCE_SAMPLES]
    return Adapter.wrap(
        trained.module,
        source=(trained.images[rows], trained.labels[rows]) if name == "auto" else None,
        preprocessing=trained.preprocessing,
        method=method_of(name, setting),
        precision=precision,
        device="cpu",
    )


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    case: str
    precision: str

    def accuracy(self, name: str, setting: float | None, corruption: str, order: str) -> float:
        case, file = CASES[self.case], self.out / "scores.json"
        scores = json.loads(file.read_text()) if file.exists() else {}
        if (key := f"{self.case} {name} {setting} {corruption} {order} {case.length}") not in scores:
            stream = case.stream(self.data, self.out, corruption, order, np.random.default_rng(0))
            (adapter := adapter_for(self.data, self.case, name, setting, self.precision)).reset()
            batches = np.split(stream.inputs[: case.length], range(BATCH, case.length, BATCH))
            answers = np.concatenate([adapter.step(each).argmax(1) for each in batches])
            scores[key] = 100 * float(np.mean(answers == stream.labels[: case.length]))
            file.write_text(json.dumps(scores, indent=0))
        return scores[key]

    def best(self, name: str) -> float | None:
        case = CASES[self.case]
        return max(
            (SETTINGS | case.rates)[name],
            key=lambda setting: sum(
                self.accuracy(name, setting, each, ORDERS[0]) for each in case.corruptions
            ),
        )


def main() -> None:
    methods = [*SETTINGS, *CASES["vit-tiny"].rates]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10/, imagenet-samples/ and imagenette/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--networks", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument(
        "--precision", default="float32", help="bfloat16 halves the time on a CPU that has it"
    )
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for case in arguments.networks:
        columns = [(corruption, order) for order in ORDERS for corruption in CASES[case].corruptions]
        bench = Bench(arguments.data, arguments.out, case, arguments.precision)
        print(f"\n| {case} | setting | {' | '.join(map(', '.join, columns))} |")
        print("|---|---|" + "---:|" * len(columns))
        for name in arguments.methods:
            setting = bench.best(name)
            cells = " | ".join(f"{bench.accuracy(name, setting, *each):.1f}" for each in columns)
            print(f"| `{name}` | {setting or ''} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
