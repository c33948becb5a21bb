"""Features in the plane: the SFD paper's Figure 5 and the SDAUP paper's Figure 2."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ouda_core.experiments.report.content import Picture
from ouda_core.experiments.report.figures import plotting
from ouda_core.experiments.report.runs import Run

_MOST_POINTS = 400
_MOST_NUMBERED = 80
_FEWEST_FOR_UMAP = 20
_LAYERS = {
    "target": ("target", {"marker": "o", "s": 9, "color": "#b4b4b4", "linewidths": 0}),
    "source": ("source", {"marker": "+", "s": 14, "color": plotting.COLOURS[1], "linewidths": 0.6}),
    "batch": (
        "current batch",
        {"marker": "^", "s": 26, "color": plotting.COLOURS[4], "edgecolors": "black", "linewidths": 0.6},
    ),
}


def embedding_pictures(run: Run) -> list[Picture]:
    details = run.details
    # A model that diverged has features that no projection can place.
    kept = sorted({int(key.split(".")[1]) for key in details if key.startswith("step.")})
    steps = [
        step
        for step in kept
        if all(np.isfinite(value).all() for key, value in details.items() if key.startswith(f"step.{step}."))
    ]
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
            "Features by true class, in one shared projection. Each class's number in the table of classes "
            "stands on a central sample of it. Target samples without labels are grey."
        )
        pictures.append(
            Picture("features-by-class", caption, partial(_by_class, details, steps[0], steps[-1]))
        )
    return pictures


def project(groups: Sequence[np.ndarray]) -> tuple[str, list[np.ndarray]]:
    """The projection's name, and each group's points in one shared plane."""
    features = np.concatenate(groups).astype(np.float32)
    name = "UMAP" if find_spec("umap") and len(features) >= _FEWEST_FOR_UMAP else "t-SNE"
    if not np.ptp(features, axis=0).any():
        points = np.zeros((len(features), 2))
    elif name == "UMAP":
        from umap import UMAP

        with warnings.catch_warnings(action="ignore"):
            points = UMAP(random_state=0, n_jobs=1, min_dist=0.3).fit_transform(features)
    else:
        from sklearn.manifold import TSNE

        start = "pca" if features.shape[1] > 1 else "random"
        perplexity = min(30, (len(features) - 1) / 3)
        points = TSNE(perplexity=perplexity, init=start, max_iter=500, random_state=0).fit_transform(features)
    return name, np.split(points, np.cumsum([len(group) for group in groups])[:-1])


def _frame(axes: Axes, title: str) -> None:
    axes.set(xticks=[], yticks=[], title=title)
    axes.spines[:].set(visible=True, color="#bbbbbb")


def _per_step(details: Mapping[str, np.ndarray], steps: Sequence[int]) -> Figure:
    figure, all_axes = plotting.panels(len(steps), size=(3.5, 3.7))
    drawn = {}
    for axes, step in zip(all_axes, steps, strict=True):
        kinds = [kind for kind in _LAYERS if f"step.{step}.{kind}" in details]
        name, groups = project([details[f"step.{step}.{kind}"][:_MOST_POINTS] for kind in kinds])
        for kind, points in zip(kinds, groups, strict=True):
            label, look = _LAYERS[kind]
            drawn[label] = axes.scatter(*points.T, **look)  # type: ignore[arg-type]
        _frame(axes, f"step {step}{'' if step else ', source only'} ({name})")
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
    name, groups = project([details[features] for features, _ in views.values()])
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
        _frame(axes, f"{title} ({name})")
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
