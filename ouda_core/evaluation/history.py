"""The parts of a result that follow from the records of its steps."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

_MOST_NOTICES = 20


def summarise(records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    totals: Counter[str] = Counter()
    notices: dict[str, dict[str, Any]] = {}
    visits: list[dict[str, Any]] = []
    for record in records:
        totals.update(steps=1, **{key: record[key] for key in ("samples", "source_drift", "target_drift")})
        totals["undone"] += record.get("undone", False)
        for message in record.get("notices", ()):
            if message in notices or len(notices) < _MOST_NOTICES:
                notices.setdefault(message, {"message": message, "step": record["step"], "times": 0})
                notices[message]["times"] += 1
        labelled = record.get("labelled", record["samples"])
        if "domain" in record and "correct" in record and labelled:
            if not visits or visits[-1]["domain"] != record["domain"]:
                visits.append({"domain": record["domain"], "samples": 0, "correct": Counter()})
            visits[-1]["samples"] += labelled
            visits[-1]["correct"].update(record["correct"])
            visits[-1]["domain_accuracy"] = record.get("domain_accuracy")
    for visit in visits:
        visit["accuracy"] = {
            name: 100 * hits / visit["samples"] for name, hits in visit.pop("correct").items()
        }
    return {
        "steps": totals["steps"],
        "undone_steps": totals["undone"],
        "samples": totals["samples"],
        "drift": {side: totals[f"{side}_drift"] / totals["steps"] for side in ("source", "target")},
        "notices": list(notices.values()),
    } | ({"visits": visits} if visits else {})
