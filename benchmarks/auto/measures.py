"""From a row's finished trials to its figures, each beside source-only on the same samples."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_TAIL = 1000


def measures(folder: Path) -> dict[str, tuple[float, float]]:
    """Source-only and adapted accuracy of one trial, by protocol."""
    result = json.loads((folder / "result.json").read_text())
    steps = [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()]
    found = {
        "online": _on(steps),
        "last": (result["accuracy"]["source_only"], result["accuracy"]["last"]),
    }
    if folder.parents[1].name.startswith("offset"):
        counted = np.cumsum([step["samples"] for step in reversed(steps)])
        return {"online, last 1,000": _on(steps[-1 - int(np.searchsorted(counted, _TAIL)) :])}
    if folder.parents[1].name.startswith("lopsided"):
        recalls = [result["recall"][protocol] for protocol in ("source_only", "online")]
        before, after = (float(np.mean([each[name] for name in each if name != "0"])) for each in recalls)
        return {"online": found["online"], "rare recall": (before, after)}
    if "visits" in result:
        rounds = [
            _of_visits(result["visits"][start : start + 2]) for start in range(0, len(result["visits"]), 2)
        ]
        return {"first round": rounds[0], "best round": max(rounds), "last round": rounds[-1]}
    return found


def _on(steps: list[dict]) -> tuple[float, float]:
    samples = sum(step["samples"] for step in steps)
    before, after = (sum(step["correct"][key] for step in steps) for key in ("source_only", "online"))
    return 100 * before / samples, 100 * after / samples


def _of_visits(visits: list[dict]) -> tuple[float, float]:
    weights = [visit["samples"] for visit in visits]
    accuracies = [[visit["accuracy"][key] for key in ("source_only", "online")] for visit in visits]
    return tuple(np.average(accuracies, 0, weights).round(9))


def table_lines(row: str, sweep: Path) -> Iterator[str]:
    """Markdown rows: means over tasks and seeds, and the task that gains least."""
    gathered: dict[tuple[str, str], dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for trial in json.loads((sweep / "sweep.json").read_text())["trials"]:
        if (sweep / trial["folder"] / "result.json").exists():
            for protocol, pair in measures(sweep / trial["folder"]).items():
                gathered[trial["method"], protocol][trial["task"]].append(pair)
    for (method, protocol), by_task in gathered.items():
        apart = row.startswith(("digits", "tables"))
        for tasks in [[task] for task in by_task] if apart else [list(by_task)]:
            means = np.array([np.mean(by_task[task], 0) for task in tasks])
            before, after = means.mean(0)
            cells = [f"{row} {tasks[0]}" if apart else row, method, protocol, f"{before:.2f}", f"{after:.2f}"]
            trials = sum(len(by_task[task]) for task in tasks)
            yield f"| {' | '.join(cells)} | {np.diff(means).min():+.2f} | {trials} |"
