"""Figures with a row for each class: predicted shares, and the SDAUP paper's confusion matrices."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ouda_core.experiments.report.content import Picture
from ouda_core.experiments.report.figures import plotting
from ouda_core.experiments.report.runs import Run, class_counts

MOST_CLASSES = 80
_MOST_WITH_NUMBERS = 12
_MOST_COLUMNS = 60
_ROW_INCHES = 0.125


def _commonest(counts: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-counts, kind="stable")[:MOST_CLASSES])


def _names(classes: Sequence[str], shown: np.ndarray) -> list[str]:
    return [plotting.label(classes[each], 24) for each in shown]


def _cut_note(classes: Sequence[str]) -> str:
    return f" ({MOST_CLASSES} commonest of {len(classes)} classes)" if len(classes) > MOST_CLASSES else ""


def shares(run: Run) -> Figure:
    classes, steps = run.result["classes"], run.steps
    # Enough samples in a column that a share means something, even with batches of one.
    columns = int(np.clip(run.result["samples"] // 20, 1, min(len(steps), _MOST_COLUMNS)))
    spans = np.array_split(np.arange(len(steps)), columns)
    if columns > 1 and 2 * sum(steps[place]["samples"] for place in spans[-1]) < steps[0]["samples"]:
        # The few samples of a short last batch would look like a collapse.
        spans[-2:] = [np.concatenate(spans[-2:])]
    counts = np.zeros((len(classes), len(spans)))
    for column, span in enumerate(spans):
        answers = class_counts(steps[place] for place in span)
        counts[:, column] = [answers[name] for name in classes]
    return share_mesh(classes, np.array([*(span[0] for span in spans), len(steps)]) + 0.5, counts, "step")


def share_mesh(classes: Sequence[str], edges: np.ndarray, counts: np.ndarray, along: str) -> Figure:
    """`counts` are classes × the stretches between `edges`."""
    shown = _commonest(counts.sum(1))
    figure, (axes,) = plotting.panels(1, size=(7.8, max(2.6, 1 + _ROW_INCHES * len(shown))))
    percent = 100 * counts[shown] / counts.sum(0)
    mesh = axes.pcolormesh(
        edges, np.arange(len(shown) + 1) - 0.5, percent, cmap="Blues", vmin=0, rasterized=True
    )
    plotting.along_steps(axes, "", f"predicted classes{_cut_note(classes)}")
    axes.set_xlabel(along)
    axes.grid(visible=False)
    axes.set_yticks(range(len(shown)), _names(classes, shown), fontsize=7.5)
    axes.invert_yaxis()
    figure.colorbar(mesh, label="share of the answers (%)", shrink=min(1, 3 / figure.get_figheight()))
    return figure


def confusion_pictures(run: Run) -> list[Picture]:
    views = {
        "source": ("source training data, source-only model", "source.labels", "source.predictions"),
        "before": ("evaluation set, source-only model", "evaluation.labels", "evaluation.source_only"),
        "after": ("evaluation set, after the last step", "evaluation.labels", "evaluation.last"),
    }
    details, classes = run.details, run.result["classes"]
    return [
        Picture(
            f"confusion-{name}",
            f"Confusion on the {title}{_cut_note(classes)}. Each row is in percent of its class.",
            partial(confusion, title, classes, details[labels], details[answers]),
        )
        for name, (title, labels, answers) in views.items()
        if labels in details
    ]


def confusion(title: str, classes: Sequence[str], labels: np.ndarray, answers: np.ndarray) -> Figure:
    sizes = np.bincount(labels[labels >= 0], minlength=len(classes))
    shown = _commonest(sizes)
    counts = np.stack([np.bincount(answers[labels == each], minlength=len(classes))[shown] for each in shown])
    percent = 100 * counts / np.maximum(sizes[shown], 1)[:, None]
    names = _names(classes, shown)
    side = max(3.2, _ROW_INCHES * len(shown)) + 0.06 * max(map(len, names))
    figure, (axes,) = plotting.panels(1, size=(side + 1.2, side + 0.7))
    # A root scale, or confusions of a few percent would be invisible beside the diagonal.
    image = axes.imshow(percent, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="none")
    axes.set_xticks(range(len(names)), names, fontsize=7.5, rotation=90 * (max(map(len, names)) > 2))
    axes.set_yticks(range(len(names)), names, fontsize=7.5)
    axes.set(xlabel="predicted", ylabel="true", title=title)
    axes.spines[:].set_visible(True)
    if len(names) <= _MOST_WITH_NUMBERS:
        for row, column in np.argwhere(percent >= 0.5):
            value = percent[row, column]
            colour = "white" if value > 40 else "black"
            axes.text(column, row, f"{value:.0f}", ha="center", va="center", fontsize=7.5, color=colour)
    figure.colorbar(image, ticks=[0, 5, 20, 50, 100], label="%", shrink=min(0.8, 3 / side))
    return figure
