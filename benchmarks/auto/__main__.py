"""Rebuild the tables on `auto`: python benchmarks/auto DATA OUT [ROW ...]

Each row is a sweep of its own under OUT, so a second call runs only what is missing.
"""

import argparse
import json
from pathlib import Path

from measures import table_lines
from ouda_core.cli import main as ouda
from problems import Problems
from rows import Row, all_rows


def sweep(row: Row, folder: Path, seeds: int) -> int:
    file = folder.with_suffix(".yaml")
    base = {"evaluate_every": 0, "snapshots": []}
    content = {"base": base, "tasks": row.tasks, "methods": row.methods, "grid": {"seed": row.seeds[:seeds]}}
    file.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")
    try:
        ouda(["sweep", str(file), "--out", str(folder)])
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds office31-resnet50/ and digits/")
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", help="by default all")
    parser.add_argument("--seeds", type=int, default=3, help="use at most this many seeds")
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    problems = Problems(arguments.data.resolve(), out / "data")
    rows = all_rows(problems)
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"no row {unknown.pop()}: choose from {', '.join(rows)}")
    status = max(sweep(rows[name], out / name, arguments.seeds) for name in arguments.rows or rows)

    lines = ["| row | method | protocol | source-only | adapted | worst task | trials |", "|---" * 7 + "|"]
    lines += [line for name in rows if (out / name).exists() for line in table_lines(name, out / name)]
    lines += ["", *(f"Logistic regression, {name}: {each:.2f}" for name, each in problems.logistic.items())]
    (out / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print("\n".join(lines))
    raise SystemExit(status)


if __name__ == "__main__":
    main()
