"""Rebuild the tables on `auto`: python benchmarks/auto DATA OUT [ROW ...]

Each row keeps its results under OUT, so a second call runs only what is missing. The rows on outside
networks and tables do not notice a change of the code: give a new OUT then.
"""

import argparse
import json
from fnmatch import filter as matching
from pathlib import Path

from measures import table_lines
from ouda_core.cli import main as ouda
from outside import trials
from outside.rows import all_rows as outside_rows
from problems import Problems
from rows import Row, all_rows


def sweep(row: Row, folder: Path, seeds: int, only: list[str] | None) -> int:
    file = folder.with_suffix(".yaml")
    base = {"evaluate_every": 0, "snapshots": []}
    methods = {name: each for name, each in row.methods.items() if only is None or name in only}
    content = {"base": base, "tasks": row.tasks, "methods": methods, "grid": {"seed": row.seeds[:seeds]}}
    file.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")
    try:
        ouda(["sweep", str(file), "--out", str(folder)])
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds office31-resnet50/, digits/, cifar10/, pacs/ and tables/"
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", help="names or patterns such as 'resnet20-*'; by default all")
    parser.add_argument("--methods", nargs="+", help="run only these columns")
    parser.add_argument("--seeds", type=int, default=3, help="use at most this many seeds")
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    problems = Problems(arguments.data.resolve(), out / "data")
    rows = all_rows(problems)
    outside = outside_rows(arguments.data.resolve(), out / "data")
    status, names = 0, [*outside, *rows]
    if unknown := [each for each in arguments.rows if not matching(names, each)]:
        parser.error(f"no row {unknown[0]}: choose from {', '.join(names)}")
    for name in (name for pattern in arguments.rows or ["*"] for name in matching(names, pattern)):
        if name in outside:
            trials.run(name, outside[name], out / name, arguments.seeds, arguments.methods)
        else:
            status = max(status, sweep(rows[name], out / name, arguments.seeds, arguments.methods))

    lines = [f"| row | {' | '.join(trials.COLUMNS)} | first seed |", "|---" * (len(trials.COLUMNS) + 2) + "|"]
    lines += [line for name, row in outside.items() for line in trials.table_lines(name, row, out / name)]
    lines += [
        "",
        "| row | method | protocol | source-only | adapted | worst task | trials |",
        "|---" * 7 + "|",
    ]
    lines += [line for name in rows if (out / name).exists() for line in table_lines(name, out / name)]
    lines += ["", *(f"Logistic regression, {name}: {each:.2f}" for name, each in problems.logistic.items())]
    (out / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print("\n".join(lines))
    raise SystemExit(status)


if __name__ == "__main__":
    main()
