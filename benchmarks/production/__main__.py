"""Rebuild the table on production: python benchmarks/production DATA OUT [ROW ...]

Each row keeps its lines under OUT, so a second call runs only what is missing.
"""

import argparse
import sys
from pathlib import Path


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "auto"))  # Its networks and streams serve here too.
    import alarms
    import labels
    import serving
    from setting import Setting

    rows = {
        "alarms": alarms.true_alarms,
        "false-alarms": alarms.false_alarms,
        "harmful": labels.harmful,
        "helpful": labels.helpful,
        "tables": labels.tables,
        "river": labels.river_models,
        "onnx": serving.onnx,
        "threads": serving.threads,
        "forks": serving.forks,
        "long-table": serving.long_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10/, pacs/ and tables/")
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", help=f"by default all: {', '.join(rows)}")
    parser.add_argument("--against", type=Path, help="another checkout of ouda, to time on the long table")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"no row {unknown.pop()}: choose from {', '.join(rows)}")
    out = arguments.out.resolve()
    (out / "data").mkdir(parents=True, exist_ok=True)
    setting = Setting(
        arguments.data.resolve(), out / "data", arguments.against and arguments.against.resolve()
    )
    print("| work | result |\n|---|---|")
    for name in arguments.rows or rows:
        if not (file := out / f"{name}.md").exists():
            lines = [f"| {work} | {result} |\n" for work, result in rows[name](setting)]
            file.write_text("".join(lines), encoding="utf-8")
        print(file.read_text(encoding="utf-8"), end="", flush=True)


if __name__ == "__main__":
    main()
