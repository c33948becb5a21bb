"""What each validator's choice of a learning rate gains: python benchmarks/choice DATA OUT [PART ...]

The default was chosen on `office31`. The other parts were held out from that choice. Gains are in points
of `last` accuracy over source-only. The exit status is 1 if the default misses a target.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from ouda_core.experiments.report import table_files
from ouda_core.experiments.report.choice_tables import validators_table
from ouda_core.experiments.report.choosing import choose
from ouda_core.experiments.report.trials import read_trials
from ouda_core.registry.catalogue import Registry

OFFICE = "tasks=[A→W,D→W,W→D,A→D,D→A,W→A]"
PARTS = {
    "office31": [OFFICE],
    "digits": ["tasks=[MNIST→USPS,USPS→MNIST]", "hold_out=0.1"],
    "longtail": [OFFICE, "stream=longtail"],
    # A tenth of a source of 498 samples is missed, so `source-accuracy` gets runs of its own.
    "office31-hold-out": [OFFICE, "hold_out=0.1"],
}


def measure(data: Path, out: Path, words: list[str]) -> list[list]:
    """Print every validator's row. Return the default's and the oracle's."""
    command = ["sweep", Path(__file__).with_name("grid.yaml"), f"data={data}", *words, "--out", out]
    subprocess.run([sys.executable, "-m", "ouda_core", *command], check=True, stdout=sys.stderr)
    registry, held_out = Registry(), any(word.startswith("hold_out") for word in words)
    names = [
        name
        for name in registry.names("validator")
        if held_out or not getattr(registry.load("validator", name), "needs_hold_out", False)
    ]
    (table,) = validators_table(choose(read_trials(out / "sweep.json"), ["auto", *names]))
    print(f"## {out.name}\n\n{table_files.markdown(table)}", flush=True)
    return [table.rows[0], table.rows[-1]]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the data sets that grid.yaml names")
    parser.add_argument("out", type=Path, help="takes a sweep for each part, which a second call reuses")
    parser.add_argument(
        "parts", nargs="*", help=f"by default all: {', '.join(PARTS)}; and key=value overrides"
    )
    arguments = parser.parse_args()
    overrides = [word for word in arguments.parts if "=" in word]
    parts = [word for word in arguments.parts if "=" not in word] or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()}: choose from {', '.join(PARTS)}")
    rows = []
    for part in parts:
        default, oracle = measure(arguments.data, arguments.out / part, [*PARTS[part], *overrides])
        gain, losses, behind = default[1].mean, default[3].mean, oracle[1].mean - default[1].mean
        if part == "office31":
            measured, met = f"{gain:+.2f}; {losses} lose over 1", gain >= 0.6 and losses <= 1
            rows.append((part, measured, "+0.6; 1", "+1.2; none", met))
        elif part in ("digits", "longtail"):
            rows.append((part, f"{gain:+.2f}; {behind:.2f} behind the labels", "0", "1 behind", gain >= 0))
    print("| work | the default | must reach | aim | met |\n|---|---|---|---|---|")
    for *cells, met in rows:
        print(f"| {' | '.join(cells)} | {'yes' if met else 'NO'} |")
    return all(row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(not main())
