"""One run, step by step."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ouda_core.experiments.report.figures import plotting
from ouda_core.experiments.report.runs import Run

_Series = tuple[np.ndarray, np.ndarray]
_TERMS = {
    "source_error": "error on the source",
    "source_disagreement": "source answers changed",
    "recalled_error": "error on recalled features",
    "sample_term": "sample-size term",
}


def _lines(axes: Axes, series: Mapping[str, _Series]) -> list[tuple[str, Line2D]]:
    present = {name: each for name, each in series.items() if len(each[0])}
    return [(name, plotting.line(axes, *each, style)) for style, (name, each) in enumerate(present.items())]


def accuracy(run: Run) -> Figure:
    series: dict[str, dict[str, _Series]] = {}
    if run.score("last") is not None:
        series["after the step"] = {
            "evaluation set": run.accuracy_curve(),
            "samples seen so far": run.series("seen_accuracy"),
        }
    if "correct" in run.steps[0]:
        steps = run.series("samples")[0]
        scored = np.cumsum([step.get("labelled", step["samples"]) for step in run.steps])
        scored = np.where(scored > 0, scored, np.nan)
        series["all answers so far"] = {
            name.replace("_", " "): (steps, 100 * run.series("correct", name)[1].cumsum() / scored)
            for name in ("online", "unseen", "source_only")
        }
    if domains := run.steps[-1].get("domain_accuracy"):
        series["each domain's samples seen so far"] = {
            f"domain {domain}": run.series("domain_accuracy", domain) for domain in domains
        }
    figure, all_axes = plotting.panels(len(series), size=(3.9, 3.4))
    for axes, (title, own) in zip(all_axes, series.items(), strict=True):
        entries = _lines(axes, own)
        if "evaluation set" in own:
            entries.append(("source only", plotting.baseline(axes, run.result["accuracy"]["source_only"])))
        plotting.along_steps(axes, "accuracy (%)", title)
        plotting.legend(axes, entries, 50)
    return figure


def confidence(run: Run) -> Figure:
    figure, all_axes = plotting.panels(2, size=(3.9, 2.7))
    titles = {"confidence": "confidence", "agreement": "agreement with the source model"}
    for axes, (key, title) in zip(all_axes, titles.items(), strict=True):
        steps, values = run.series(key)
        plotting.line(axes, steps, 100 * values, 0)
        plotting.along_steps(axes, "%", title)
        axes.set_ylim(0, 103)
    return figure


def drift(run: Run) -> Figure:
    figure, all_axes = plotting.panels(2, size=(3.9, 2.7))
    titles = {
        "source_drift": "source, from the source-only model",
        "target_drift": "target, from the step before",
    }
    for axes, (key, title) in zip(all_axes, titles.items(), strict=True):
        plotting.line(axes, *run.series(key), 0)
        plotting.along_steps(axes, "mean squared distance", title)
        axes.set_ylim(bottom=0)
    return figure


def of_the_parts(run: Run, paths: Sequence[tuple[str, ...]], measure: str) -> Figure:
    """A panel for each path into the steps' records, since their scales differ."""
    figure, all_axes = plotting.panels(len(paths), size=(3.9, 2.7))
    for axes, path in zip(all_axes, paths, strict=True):
        plotting.line(axes, *run.series(*path), 0)
        plotting.along_steps(axes, measure, ": ".join(path[1:]))
    return figure


def discrepancies(run: Run) -> Figure:
    """The SDAUP paper's Figure 3e, with the error in a panel of its own rather than on a second axis."""
    names = list(run.steps[0]["discrepancies"])
    labelled = run.score("last") is not None
    figure, all_axes = plotting.panels(len(names) + labelled, size=(3.9, 3.3))
    for axes, name in zip(all_axes, names, strict=False):
        pairs = {
            "source to batch": run.series("discrepancies", name),
            "source to recalled": run.series("estimates", "source_to_recalled", name),
            "batch to recalled": run.series("estimates", "target_to_recalled", name),
        }
        plotting.legend(axes, _lines(axes, pairs), 50)
        plotting.along_steps(axes, "discrepancy", f"{name} (estimate)")
    if labelled:
        axes, (steps, values) = all_axes[-1], run.accuracy_curve()
        entries = _lines(axes, {"adapted": (steps, 100 - values)})
        plotting.legend(axes, [*entries, ("source only", plotting.baseline(axes, 100 - values[0]))], 50)
        plotting.along_steps(axes, "error (%)", "error on the evaluation set")
    return figure


def bound_terms(run: Run) -> Figure:
    figure, (axes,) = plotting.panels(1, size=(6, 3.4))
    terms = {name: run.series("estimates", key) for key, name in _TERMS.items()}
    plotting.legend(axes, _lines(axes, terms), 76)
    plotting.along_steps(axes, "value", "terms of the bounds (estimates)")
    return figure
