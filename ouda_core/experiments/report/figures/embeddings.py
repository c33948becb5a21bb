"""Features in the plane: the SFD paper's Figure 5 and the SDAUP paper's Figure 2."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ouda_core.experiments.report.content import Picture
from ouda_core.experiments.report.figures import plotting
from ouda_core.experiments.report.runs import Run
from ouda_core.support.projection import in_planes

_MOST_POINTS = 400
_MOST_NUMBERED = 80
_LAYERS = {
    "target": ("target", {"marker": "o", "s": 9, "color": "#b4b4b4", "linewidths": 0}),
    "source": ("source", {"marker": "+", "s": 14, "color": plotting.COLOURS[1], "linewidths": 0.6}),
    "batch": (
        "current batch",
        {"marker": "^", "s": 26, "color": plotting.COLOURS[4], "edgecolors": "black", "linewidths": 0.6},
    ),
}


def embedding_pictures(run: Run) -> list[Picture]:
    details = in_planes(run.details, "t-sne")  # Format 1 kept whole features.
    steps = sorted(
        int(key.split(".")[1]) for key in details if key.startswith("step.") and key.endswith(".source")
    )
    if not steps:
        return []
    pictures = [
        Picture(
            "features-per-step",
            "Features of fixed samples of the source and the target, and of the step's batch. Each panel is "
            "projected on its own, so compare how the kinds mix, and not where they lie.",
            partial(_per_step, details, steps),
        )
    ]
    if len(steps) > 1:
        caption = (
            "Features by true class, projected anew at each step. A class's number in the table of classes "
            "stands on a central sample of it. Target samples without labels are grey."
        )
        pictures.append(
            Picture("features-by-class", caption, partial(_by_class, details, steps[0], steps[-1]))
        )
    return pictures


def _frame(axes: Axes, title: str) -> None:
    axes.set(xticks=[], yticks=[], title=title)
    axes.spines[:].set(visible=True, color="#bbbbbb")


def _per_step(details: Mapping[str, np.ndarray], steps: Sequence[int]) -> Figure:
    figure, all_axes = plotting.panels(len(steps), size=(3.5, 3.7))
    drawn = {}
    for axes, step in zip(all_axes, steps, strict=True):
        for kind, (label, look) in _LAYERS.items():
            if (points := details.get(f"step.{step}.{kind}")) is not None:
                drawn[label] = axes.scatter(*points[:_MOST_POINTS].T, **look)  # type: ignore[arg-type]
        _frame(axes, f"step {step}{'' if step else ', source only'}")
    figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=3, markerscale=1.5, fontsize=9)
    return figure


def _by_class(details: Mapping[str, np.ndarray], first: int, last: int) -> Figure:
    views = {
        f"source, step {first}": (f"step.{first}.source", "plotted.source_labels"),
        f"recalled by the memory, step {first}": (f"step.{first}.recalled", f"step.{first}.recalled_labels"),
        f"target, step {first}": (f"step.{first}.target", "plotted.target_labels"),
        f"target, step {last}": (f"step.{last}.target", "plotted.target_labels"),
    }
    views = {title: keys for title, keys in views.items() if keys[0] in details}
    groups = [details[points].astype(float) for points, _ in views.values()]
    figure, all_axes = plotting.panels(len(views), size=(3.9, 3.9) if len(views) == 4 else (3.5, 3.6))
    everywhere = np.concatenate(groups)
    for axes, (title, (_, labels)), points in zip(all_axes, views.items(), groups, strict=True):
        axes.update_datalim(everywhere)
        classes = details.get(labels, np.full(len(points), -1))
        known = classes >= 0
        if not known.all():
            axes.scatter(points[~known, 0], points[~known, 1], s=9, color="#888888", linewidths=0)
        if known.any():
            _scatter_classes(axes, points[known], classes[known])
        _frame(axes, title)
    return figure


def _scatter_classes(axes: Axes, points: np.ndarray, labels: np.ndarray) -> None:
    present = np.unique(labels)
    halo = [patheffects.withStroke(linewidth=2, foreground="white")]
    # Ten colours and seven markers share no factor, so 70 classes each have a pair of their own.
    for place, marker in enumerate(plotting.MARKERS[:7]):
        own = labels % 7 == place
        colours = colormaps["tab10"](labels[own] % 10)
        axes.scatter(points[own, 0], points[own, 1], s=13, c=colours, marker=marker, linewidths=0, alpha=0.85)
    for each in present if len(present) <= _MOST_NUMBERED else ():
        own = points[labels == each]
        centre = own[np.linalg.norm(own[:, None] - own, axis=2).sum(1).argmin()]
        size = 9 if len(present) <= 12 else 6.5
        axes.annotate(str(each), centre, (2, 3), textcoords="offset points", size=size, path_effects=halo)
