"""Draw the README's picture: python benchmarks/field/picture.py REPORT/gain-online.csv OUT.png"""

import csv
import sys
from pathlib import Path

from matplotlib.figure import Figure

OURS = ("auto",)
LEFT_OUT = ("mixed", "thorough", "lame, as published")
BARS = {"shuffled": ("classes mixed", "#0072B2", -0.2), "worst": ("its worst kind of stream", "#D55E00", 0.2)}


def main(table: str, picture: str) -> None:
    with Path(table).open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["worst"] and row["method"] not in LEFT_OUT]
    rows.sort(key=lambda row: (row["method"] not in OURS, -float(row["shuffled"])))
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for column, (meaning, colour, offset) in BARS.items():
        gains = [float(row[column]) for row in rows]
        bars = axes.barh(
            [place + offset for place in range(len(rows))], gains, 0.4, color=colour, label=meaning
        )
        axes.bar_label(bars, fmt="{:+.1f}", fontsize=8, padding=2)
    axes.set_yticks(range(len(rows)), [row["method"] + " (ouda)" * (row["method"] in OURS) for row in rows])
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="points of accuracy lost or gained against no adaptation", ylim=(len(rows) - 0.4, -0.6))
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(picture, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
