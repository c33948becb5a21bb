"""Write what the sweeps beside this file read: python benchmarks/field/prepare.py DATA OUT"""

import argparse
import sys
from pathlib import Path

import numpy as np

# The first of each family: noise, blur, weather, digital.
CORRUPTIONS = ("gaussian_noise", "defocus_blur", "snow", "contrast")
SOURCE_SAMPLES, ONE_BY_ONE = 1000, 540


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "auto"))  # Its streams serve here too.
    from outside import streams

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10/{train,test}.npz")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    data, out, random = arguments.data, arguments.out, np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)

    source = np.load(data / "cifar10" / "train.npz")
    rows = random.permutation(len(source["y"]))[:SOURCE_SAMPLES]
    np.savez(out / "source.npz", x=source["x"][rows], y=source["y"][rows])
    made = {
        f"{order}-{corruption}": streams.cifar(data, out, corruption, order, random)
        for order in ("shuffled", "sorted", "lopsided")
        for corruption in CORRUPTIONS
    }
    first = made[f"shuffled-{CORRUPTIONS[0]}"]
    made["one-by-one"] = streams.Stream(first.inputs[:ONE_BY_ONE], first.labels[:ONE_BY_ONE])
    made["shuffled-clean"] = streams.cifar(data, out, None, "shuffled", random)
    for name, stream in made.items():
        np.savez(out / f"{name}.npz", x=stream.inputs, y=stream.labels)


if __name__ == "__main__":
    main()
