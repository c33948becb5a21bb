"""What the report of an `ouda adapt` job holds."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from ouda_core.experiments.report.content import Cell, Number, Picture, Report, Section, Table
from ouda_core.experiments.report.figures import job_curves
from ouda_core.support.errors import UserError
from ouda_core.support.versions import HEALTH_FORMAT, refuse_newer

_MOST_ROWS = 50
_QUALITIES = {
    "log_loss": ("log loss", ".3f"),
    "calibration_error": ("calibration error (points)", ".1f"),
    "auc": ("AUC", ".3f"),
}


def job_report(title: str, log: Path) -> Report:
    job, looks = _read(log)
    last = looks[-1]
    summary = [f"{job['method']}: {last['answered']:,} samples in {last['step']:,} steps."]
    if last["labelled"]:
        summary.append(
            f"The model has used {last['labelled']:,} late labels, so its answers are not unsupervised."
        )
    if last["drift"] is None:
        summary.append(
            "The model holds too little of its source to measure drift: give `ouda adapt` a --source."
        )
    drift: list[Table | Picture] = [_alarms(looks)] if any(look["alarm"] for look in looks) else []
    if last["drift"] is not None:
        caption = "How far the input is from the source, apart from its mix of classes. Alarms are shaded."
        drift.insert(0, Picture("drift", caption, partial(job_curves.drift, looks)))
    changed = "The answers that differ from the source model's."
    answers: list[Table | Picture] = [
        Picture(
            "changed",
            changed
            + " While they are shaded, that model was served." * any(look["fallback"] for look in looks),
            partial(job_curves.changed, looks),
        ),
        Picture("classes", "The classes of the answers.", partial(job_curves.classes, job["classes"], looks)),
    ]
    if last.get("class_shares"):
        answers.append(_shares(last["class_shares"]))
    if last.get("unknown_share") is not None:
        caption = "The share whose unknown score is above 1. The dashes mark the source's. Alarms are shaded."
        answers.append(Picture("unknown", caption, partial(job_curves.unknown, looks)))
    caption = "Accuracy on all the late labels so far."
    labels: list[Table | Picture] = [
        Picture("accuracy", caption, partial(job_curves.accuracy, looks)),
        *_qualities(last),
    ]
    caption = (
        f"Estimated {'with the late labels' if last['labelled'] else 'without labels'}, for the last 500 "
        "or so answers. Alarms are shaded."
        + " It cannot see a change in what the labels mean."
        * (not last["labelled"])
    )
    estimate = [Picture("estimate", caption, partial(job_curves.estimate, looks))]
    sections = [
        Section("Summary", [_totals(job, looks)]),
        Section("Accuracy", estimate if any(look.get("estimated_interval") for look in looks) else []),
        Section("Drift", drift),
        Section("Answers", answers),
        Section("Late labels", labels if last["labelled"] else []),
        Section("Notices", _notices(looks)),
    ]
    return Report(title, summary, [section for section in sections if section.parts])


def _read(log: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    try:
        # A job that is still running may be in the middle of a line.
        job, *looks = (json.loads(line) for line in log.read_bytes().split(b"\n")[:-1])
        found = int(job["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{log} cannot be read: {error}") from error
    refuse_newer(log, found, HEALTH_FORMAT)
    if "by" in job:
        raise UserError(
            f"{log} is of `ouda adapt --by`, which has no report: it lists the keys with an alarm"
        )
    if not (looks := [look for look in looks if look["answered"]]):
        raise UserError(f"{log} has no entry yet: wait until the job has answered some samples")
    return job, looks


def _totals(job: dict[str, Any], looks: list[dict[str, Any]]) -> Table:
    last = looks[-1]
    rows: list[list[Cell]] = [
        ["answers changed (%)", Number(100 * last["answers_changed"] / last["answered"])]
    ]
    if last.get("estimated_interval"):
        remark = "({:.1f} to {:.1f})".format(*last["estimated_interval"])
        figure = Number(last["estimated_accuracy"], remark=remark)
        rows.insert(0, ["estimated accuracy at the end (%), with its 90% interval", figure])
    if last["drift"] is not None:
        alarmed = sum(end - start for start, end in job_curves.spans(looks, "alarm"))
        rows += [
            ["answers under an alarm (%)", Number(100 * alarmed / last["answered"])],
            ["drift, the highest", Number(max(look["drift"] or 0 for look in looks), style=".2f")],
            ["drift at the end", Number(last["drift"], style=".2f")],
        ]
    if last["labelled"]:
        low, high = last["gain_interval"]
        gain = last["served_accuracy"] - last["source_accuracy"]
        rows += [
            ["accuracy as served (%)", Number(last["served_accuracy"])],
            ["accuracy of the source model (%)", Number(last["source_accuracy"])],
            [
                "gain, with its 95% interval",
                Number(gain, style="+.1f", remark=f"({low:+.1f} to {high:+.1f})"),
            ],
        ]
    unknown = "Only labels can show whether the changed answers are better: see `ouda score`."
    return Table(
        name="summary",
        title="The job",
        header=("measure", "value"),
        rows=rows,
        facts={"method": job["method"]},
        notes=["A drift above 1 raises the alarm.", *[unknown] * (not last["labelled"])],
    )


def _shares(shares: dict[str, float]) -> Table:
    largest = sorted(shares, key=lambda name: -shares[name])[:_MOST_ROWS]
    return Table(
        name="shares",
        title="The classes at the end",
        header=("class", "estimated share (%)"),
        rows=[[name, Number(100 * shares[name])] for name in largest],
        notes=["Of the last 500 or so samples, corrected for the model's confusions.", *_cut(len(shares))],
    )


def _qualities(last: dict[str, Any]) -> list[Table]:
    rows: list[list[Cell]] = [
        [name, *(Number(last[f"{model}_{key}"], style=style) for model in ("served", "source"))]
        for key, (name, style) in _QUALITIES.items()
        if last.get(f"served_{key}") is not None
    ]
    header, title = ("measure", "as served", "source model"), "The probabilities, on the late labels"
    return [Table(name="probabilities", title=title, header=header, rows=rows)] * bool(rows)


def _alarms(looks: list[dict[str, Any]]) -> Table:
    spans, rows = job_curves.spans(looks, "alarm"), list[list[Cell]]()
    for start, end in spans[:_MOST_ROWS]:
        worst = max(
            (look for look in looks if start < look["answered"] <= end), key=lambda look: look["drift"] or 0
        )
        moved = ", ".join(name for name, drift in worst["columns"].items() if drift > 1)
        rows.append(
            [
                Number(start + 1, style=",d"),
                Number(end, style=",d"),
                Number(worst["drift"], style=".2f"),
                moved,
            ]
        )
    width = 4 if any(row[3] for row in rows) else 3
    return Table(
        name="alarms",
        title="Alarms",
        header=("from answer", "to answer", "highest drift", "columns that moved most")[:width],
        rows=[row[:width] for row in rows],
        notes=_cut(len(spans)),
    )


def _notices(looks: list[dict[str, Any]]) -> list[Table]:
    rows: list[list[Cell]] = [
        [Number(look["answered"], style=",d"), notice] for look in looks for notice in look["notices"]
    ]
    header, notes = ("by answer", "notice"), _cut(len(rows))
    return [
        Table(name="notices", title="Notices", header=header, rows=rows[:_MOST_ROWS], notes=notes)
    ] * bool(rows)


def _cut(count: int) -> list[str]:
    return [f"These are the first {_MOST_ROWS} of {count:,} in `health.jsonl`."] * (count > _MOST_ROWS)
