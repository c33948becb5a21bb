"""An `ouda adapt` job over time. A look is one line of its health log."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ouda_core.experiments.report.figures import class_plots, plotting
from ouda_core.serving.health import USUAL_SHARE

Looks = Sequence[dict[str, Any]]
_MOST_COLUMNS = 120


def spans(looks: Looks, flag: str) -> list[tuple[int, int]]:
    """The stretches of answers at whose looks the flag was set."""
    found, start = [], 0
    for is_set, group in groupby(looks, lambda look: look[flag]):
        end = list(group)[-1]["answered"]
        found += [(start, end)] if is_set and end > start else []
        start = end
    return found


def _over_time(looks: Looks, measure: str, title: str, shaded: str) -> tuple[Figure, Axes]:
    figure, (axes,) = plotting.panels(1, size=(7.8, 2.7))
    plotting.along_steps(axes, measure, title)
    axes.set(xlabel="answers", xlim=(0, looks[-1]["answered"]))
    stretches = [(start, end - start) for start, end in spans(looks, shaded)]
    axes.broken_barh(
        stretches, (0, 1), transform=axes.get_xaxis_transform(), color="#D55E00", alpha=0.13, linewidth=0
    )
    return figure, axes


def _series(looks: Looks, key: str) -> tuple[np.ndarray, np.ndarray]:
    known = [look for look in looks if look.get(key) is not None]
    return np.array([look["answered"] for look in known]), np.array([look[key] for look in known])


def _increments(looks: Looks, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The edges of stretches of answers, and how much a running count grew in each."""
    distinct = list({look["answered"]: look for look in looks}.values())
    chosen = [
        distinct[part[-1]] for part in np.array_split(range(len(distinct)), min(len(distinct), _MOST_COLUMNS))
    ]
    edges, counts = _series(chosen, key)
    return np.r_[0, edges], np.diff(counts, axis=0, prepend=0)


def drift(looks: Looks) -> Figure:
    figure, axes = _over_time(looks, "times the limit", "drift of the input", "alarm")
    plotting.line(axes, *_series(looks, "drift"), 1).set(linestyle="-", marker="" if len(looks) > 1 else "o")
    plotting.baseline(axes, 1)
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.2))
    return figure


def changed(looks: Looks) -> Figure:
    figure, axes = _over_time(looks, "%", "answers that adaptation changed", "fallback")
    edges, counts = _increments(looks, "answers_changed")
    axes.stairs(100 * counts / np.diff(edges), edges, color=plotting.COLOURS[1], linewidth=1.4, baseline=None)
    axes.set_ylim(-0.02 * (top := max(axes.get_ylim()[1], 5)), top)
    return figure


def classes(names: Sequence[str], looks: Looks) -> Figure:
    edges, counts = _increments(looks, "predicted")
    return class_plots.share_mesh(names, edges, counts.T, "answers")


def estimate(looks: Looks) -> Figure:
    """Line and band have gaps where the accuracy could not be estimated."""
    figure, axes = _over_time(looks, "accuracy (%)", "estimated accuracy of the latest answers", "alarm")
    rows = [
        (look["answered"], look.get("estimated_accuracy"), *(look.get("estimated_interval") or (None, None)))
        for look in looks
    ]
    answered, middle, low, high = plotting.thinned(np.array(rows, float).T)
    colour = plotting.COLOURS[1]
    band = axes.fill_between(answered, low, high, color=colour, alpha=0.2, linewidth=0)
    if lone := np.isfinite(middle).sum() == 1:
        axes.vlines(answered, low, high, color=colour, alpha=0.2, linewidth=8, clip_on=False)
    (line,) = axes.plot(answered, middle, color=colour, linewidth=1.4, marker="o" * int(lone), clip_on=False)
    axes.set_ylim(max(np.nanmin(low) - 5, 0), min(np.nanmax(high) + 5, 100))
    plotting.legend(axes, [("estimate", line), ("90% interval", band)], 76)
    return figure


def unknown(looks: Looks) -> Figure:
    figure, axes = _over_time(looks, "%", "samples unlike the known classes", "alarm")
    answered, shares = _series(looks, "unknown_share")
    plotting.line(axes, answered, 100 * shares, 1).set(linestyle="-", marker="" if len(looks) > 1 else "o")
    plotting.baseline(axes, 100 * USUAL_SHARE)
    axes.set_ylim(0, max(axes.get_ylim()[1], 20))
    return figure


def accuracy(looks: Looks) -> Figure:
    figure, axes = _over_time(looks, "accuracy (%)", "accuracy on the late labels so far", "fallback")
    keys = {"as served": "served_accuracy", "source model": "source_accuracy"}
    lines = [
        (name, plotting.line(axes, *_series(looks, key), style))
        for style, (name, key) in enumerate(keys.items())
    ]
    plotting.legend(axes, lines, 76)
    return figure
