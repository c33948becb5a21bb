"""Whether the default does harm: python benchmarks/harm DATA [PART ...]

Each batch is answered by `step`, with one setting for everything. Gains are in points of accuracy over
the model alone. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "auto"))  # Its networks and streams serve here too.

import features
import pictures
import tables

PARTS = {
    "tables": tables.rows,
    "conditions": tables.conditions,
    "drifting": tables.drifting,
    "clean": pictures.clean,
    "corrupted": pictures.corrupted,
    "transformer": pictures.transformer,
    "speed": pictures.speed,
    "sourceless": pictures.sourceless,
    "styles": pictures.styles,
    "dino": pictures.dino,
    "held-out": pictures.held_out,
    "features": features.clean,
    "domains": features.domains,
    "signals": features.signals,
}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the data sets that docs/results.md lists")
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()}: choose from {', '.join(PARTS)}")
    print("| work | measured | target | met |\n|---|---|---|---|")
    all_met = True
    for part in arguments.parts or PARTS:
        for row in PARTS[part](arguments.data):
            print(
                f"| {row.work} | {row.measured} | {row.target} | {'yes' if row.met else 'NO'} |", flush=True
            )
            all_met &= row.met
    return all_met


if __name__ == "__main__":
    sys.exit(not main())
