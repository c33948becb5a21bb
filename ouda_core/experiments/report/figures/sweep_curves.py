"""One task's methods, step by step: the SFD paper's Figures 1 and 4."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ouda_core.experiments.report.content import grouped
from ouda_core.experiments.report.figures import plotting
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.trials import Trial, Variant

_LINES_AT_EASE = 5


class _Curve(NamedTuple):
    variant: Variant
    stream: str
    steps: np.ndarray
    values: np.ndarray
    """A row for each seed."""


def accuracy_curves(task: str, trials: Sequence[Trial]) -> Figure:
    return _draw(task, _curves(trials, Run.accuracy_curve), "accuracy (%)", from_source_only=True)


def measure_curves(task: str, trials: Sequence[Trial], measure: str, *keys: str) -> Figure:
    return _draw(task, _curves(trials, lambda run: run.series(*keys)), measure, from_source_only=False)


def _curves(trials: Sequence[Trial], series: Callable[[Run], tuple[np.ndarray, np.ndarray]]) -> list[_Curve]:
    curves = []
    for variant, own in grouped(trials, lambda trial: trial.variant).items():
        runs = [trial.run for trial in own if trial.run]
        seeds = [each for each in map(series, runs) if len(each[0])] or [(np.ones(1), np.full(1, np.nan))]
        # Seeds may be evaluated at different steps, and their streams may differ in length.
        steps = min((numbers for numbers, _ in seeds), key=lambda numbers: numbers[-1])
        values = np.stack([np.interp(steps, *each) for each in seeds])
        curves.append(_Curve(variant, runs[0].result["stream"], steps, values))
    moving = [each for each in curves if not each.variant.names_the_baseline or np.ptp(each.values, 1).any()]
    return moving or curves


def _arranged(curves: list[_Curve]) -> list[list[_Curve]]:
    """Panels of few lines: one stream each and, if that is too many, one family of methods each."""
    panels = []
    for alike in grouped(curves, lambda curve: curve.stream).values():
        families = [alike] if len(alike) <= _LINES_AT_EASE else list(grouped(alike, _family).values())
        alone = [family[0] for family in families if len(family) == 1]
        for family in (*(family for family in families if len(family) > 1), alone):
            places = range(0, len(family), plotting.MOST_LINES)
            panels += [family[start : start + plotting.MOST_LINES] for start in places]
    return panels


def _family(curve: _Curve) -> tuple[bool, str]:
    """A method with a grid is a family, and so are the others whose labels begin with the same word."""
    method, settings = curve.variant
    return bool(settings), method if settings else re.split(r"[\W_]", method)[0]


def _draw(task: str, curves: list[_Curve], measure: str, *, from_source_only: bool) -> Figure:
    panels = _arranged(curves)
    single = len(panels) == 1
    figure, all_axes = plotting.panels(len(panels), size=(6, 3.7) if single else (3.7, 3))
    heights = []
    for axes, panel in zip(all_axes, panels, strict=True):
        one_grid = len({curve.variant.method for curve in panel}) == 1 and panel[0].variant.settings
        entries = [
            (
                curve.variant.settings_text if one_grid else str(curve.variant),
                plotting.line(axes, curve.steps, curve.values, style),
            )
            for style, curve in enumerate(panel)
        ]
        if from_source_only:
            starts = dict.fromkeys(float(curve.values[:, 0].mean()) for curve in panel)
            lines = [plotting.baseline(axes, start) for start in starts]
            entries.append(("source only", lines[0]))
            if axes is not all_axes[0]:
                axes.sharey(all_axes[0])
        else:
            axes.update_datalim([(1, 0)])
        about = [task, panel[0].stream, *([panel[0].variant.method] if one_grid else [])]
        plotting.along_steps(axes, measure, plotting.label(", ".join(about), 54 if single else 40))
        heights.append(plotting.legend(axes, entries, 66 if single else 38))
    plotting.space_evenly(figure, max(heights))
    all_axes[0].autoscale_view()
    return figure
