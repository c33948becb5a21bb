"""What the report of one run holds."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ouda_core.experiments.report import protocols
from ouda_core.experiments.report.comparison import conditions, order_notes
from ouda_core.experiments.report.content import Cell, Number, Picture, Report, Section, Table, number_or_none
from ouda_core.experiments.report.figures import class_plots, run_curves
from ouda_core.experiments.report.figures.embeddings import embedding_pictures
from ouda_core.experiments.report.runs import Run, class_counts

_MOST_PANELS = 12


def run_report(title: str, run: Run) -> Report:
    result = run.result
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    summary = [
        f"{result['method']}: {result['samples']:,} samples in {result['steps']:,} steps, "
        f"{len(result['classes']):,} classes. Run on {result['device']} with {versions}.",
        *result["notes"],
        *(_notice(**notice) for notice in result["notices"]),
    ]
    summary += _undone(run)
    if "accuracy" not in result:
        summary.append("The target has no labels, so there is no accuracy.")
    if not run.details:
        summary.append(f"{run.folder.details.name} is missing, so features and confusions are not drawn.")
    sections = [
        Section("Accuracy", _accuracy(run)),
        Section("Without labels", _without_labels(run)),
        Section("The method's parts", _parts(run)),
        Section("Forgetting", [_forgetting(run)]),
        Section("Estimates", _estimates(run)),
        Section("Features", embedding_pictures(run)),
        Section("Classes", [*class_plots.confusion_pictures(run), _classes(run)]),
    ]
    return Report(title, summary, [section for section in sections if section.parts])


def _notice(message: str, step: int, times: int) -> str:
    return f"Notice at step {step}: {message}" + (f" ({times} times)" if times > 1 else "")


def _undone(run: Run) -> list[str]:
    undone, steps = run.result.get("undone_steps"), run.result["steps"]
    if not undone:
        return []
    return [
        f"{undone:,} of the {steps:,} steps were undone, so this is not what the whole method would give."
    ]


def _facts(run: Run) -> dict[str, str]:
    return {"method": run.result["method"]} | conditions([run])


def _accuracy(run: Run) -> list[Table | Picture]:
    if "accuracy" not in run.result:
        return []
    rows: list[list[Cell]] = [
        [
            protocol,
            Number(value),
            number_or_none(run.baseline_of(protocol)),
            number_or_none(run.score(protocol, "balanced_accuracy")),
            protocols.MEANINGS[protocol],
        ]
        for protocol, value in run.result["accuracy"].items()
    ]
    table = Table(
        name="accuracy",
        title="Accuracy (%)",
        header=("protocol", "accuracy", "source only", "balanced", "meaning"),
        rows=rows,
        facts=_facts(run),
        notes=[
            "Source-only is scored on the same samples. Balanced is the mean over classes.",
            *_undone(run),
            *order_notes([run]),
        ],
        baselines=frozenset({0} if run.score("source_only") is not None else ()),
    )
    caption = "Accuracy along the stream. Step 0 is the source-only model."
    return [table, Picture("accuracy-per-step", caption, partial(run_curves.accuracy, run)), *_visits(run)]


def _visits(run: Run) -> list[Table]:
    if not (visits := run.result.get("visits")):
        return []
    during = ("source_only", "unseen", "online")
    domains = sorted({visit["domain"] for visit in visits})
    rows: list[list[Cell]] = [
        [
            str(number),
            str(visit["domain"]),
            Number(visit["samples"], style=".0f"),
            *(Number(visit["accuracy"][protocol]) for protocol in during),
            *(number_or_none((visit["domain_accuracy"] or {}).get(str(domain))) for domain in domains),
        ]
        for number, visit in enumerate(visits, 1)
    ]
    return [
        Table(
            name="visits",
            title="Accuracy (%) during each visit to a domain, and on each domain seen so far after it",
            header=["visit", "domain", "samples", *during, *(f"after, on {domain}" for domain in domains)],
            rows=rows,
            notes=["Domains are numbered from 0, in the order of `target`.", *order_notes([run])],
        )
    ]


def _without_labels(run: Run) -> list[Table | Picture]:
    result = run.result
    sizes = run.series("samples")[1]

    def mean_of(key: str) -> Number:
        return Number(100 * float(np.average(run.series(key)[1], weights=sizes)))

    rows: list[list[Cell]] = [
        ["mean confidence (%)", mean_of("confidence")],
        ["agreement with the source model (%)", mean_of("agreement")],
        [
            f"classes ever predicted, of {len(result['classes'])}",
            Number(len(class_counts(run.steps)), style=".0f"),
        ],
        ["nuclear norm, source-only", Number(result["nuclear_norm"]["source_only"], style=".3f")],
        ["nuclear norm, after the last step", Number(result["nuclear_norm"]["last"], style=".3f")],
        ["mean source drift", Number(result["drift"]["source"], style=".4g")],
        ["mean target drift", Number(result["drift"]["target"], style=".4g")],
    ]
    return [
        Table(
            name="without-labels",
            title="Signs that need no target labels",
            header=("sign", "value"),
            rows=rows,
            facts=_facts(run),
            notes=[protocols.NO_PROOF],
        ),
        Picture(
            "confidence",
            "Each batch's mean top probability, and the share of its answers equal to the source model's.",
            partial(run_curves.confidence, run),
        ),
        Picture(
            "class-shares",
            "Each class's share of the answers. One class taking over is the usual sign of a collapse.",
            partial(class_plots.shares, run),
        ),
    ]


def _parts(run: Run) -> list[Picture]:
    losses = [("losses", label) for step in run.steps for label in step.get("losses", ())]
    numbers = [
        ("numbers", label, name)
        for step in run.steps
        for label, own in step.get("numbers", {}).items()
        for name, value in own.items()
        if value is not None
    ]
    pictures = []
    for name, found, measure, caption in (
        ("losses", losses, "loss", "Each term of the loss, times its weight, in each step's last iteration."),
        ("numbers", numbers, "value", "What the parts report of themselves."),
    ):
        if paths := list(dict.fromkeys(found)):
            more = f" The first {_MOST_PANELS} are drawn; steps.jsonl has all." * (len(paths) > _MOST_PANELS)
            draw = partial(run_curves.of_the_parts, run, paths[:_MOST_PANELS], measure)
            pictures.append(Picture(name, caption + more, draw))
    return pictures


def _forgetting(run: Run) -> Picture:
    caption = "Left: {source}. Right: {target}.".format_map(protocols.DRIFTS)
    return Picture("drift", caption, partial(run_curves.drift, run))


def _estimates(run: Run) -> Sequence[Picture | str]:
    if "discrepancies" not in run.steps[0]:
        return []
    return [
        protocols.ESTIMATES,
        Picture(
            "discrepancies",
            "Estimated discrepancies between features, beside the error where there are labels. "
            "Recalled features are those that a memory supplies in place of the source.",
            partial(run_curves.discrepancies, run),
        ),
        Picture(
            "bound-terms",
            "Estimates of the other measurable terms of the bounds.",
            partial(run_curves.bound_terms, run),
        ),
    ]


def _classes(run: Run) -> Table:
    recall = run.result.get("recall", {})
    answers = class_counts(run.steps)
    rows: list[list[Cell]] = [
        [
            Number(number, style=".0f"),
            name,
            Number(100 * answers[name] / run.result["samples"]),
            *(number_or_none(each.get(name)) for each in recall.values()),
        ]
        for number, name in enumerate(run.result["classes"])
    ]
    return Table(
        name="classes",
        title="Share of the answers and accuracy (%) by class" if recall else "Share of the answers (%)",
        header=["number", "class", "share", *recall],
        rows=rows,
        facts=_facts(run),
        notes=order_notes([run]),
    )
