"""Whether an adapter knows how good its answers are: python benchmarks/monitors DATA OUT [PART ...]

The method is the default, in batches of 36. An estimate is compared with the accuracy of the last 500
answers, every 288 samples. A part that has its file in OUT is not played again. The exit status is 1
if a target is missed.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

# Their networks, tables and streams serve here too.
sys.path += [str(Path(__file__).parents[1] / each) for each in ("auto", "harm")]

import polars as pl

import on_pictures
import on_tables
import targets

PARTS = {
    "tables": on_tables.streams,
    "bank": on_tables.bank,
    "left-out": on_tables.left_out,
    "resnet": partial(on_pictures.cifar, "ResNet-20"),
    "layer-norm": partial(on_pictures.cifar, "layer norm"),
    "styles": on_pictures.styles,
    "strangers": on_pictures.strangers,
    "cost": on_pictures.cost,
}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the data sets that docs/results.md lists")
    parser.add_argument("out", type=Path, help="keeps each part's figures, and the corrupted pictures")
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()}: choose from {', '.join(PARTS)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    found = {}
    for part in arguments.parts or PARTS:
        if not (file := arguments.out / f"{part}.json").exists():
            file.write_text(json.dumps(list(PARTS[part](arguments.data, arguments.out))))
        found[part] = pl.DataFrame(json.loads(file.read_text()), infer_schema_length=None)
    print("| work | measured | target | met |\n|---|---|---|---|")
    rows = list(targets.rows(found))
    for row in rows:
        print(f"| {row.work} | {row.measured} | {row.target} | {'yes' if row.met else 'NO'} |")
    return all(row.met for row in rows)


if __name__ == "__main__":
    sys.exit(not main())
