"""The look of all figures. Lines differ by marker and dash as well as by colour."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from ouda_core.experiments.report.content import one_line

# Okabe and Ito's colours for readers without full colour vision, with a purple in place of their yellow.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#6A3D9A")
MARKERS = "os^DvPX*"
_DASHES = (
    "-",
    (0, (5, 2)),
    (0, (1, 1)),
    (0, (5, 1.5, 1, 1.5)),
    (0, (8, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
    (0, (2, 2)),
    "-",
)
MOST_LINES = len(COLOURS)
_MOST_POINTS = 150
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.6,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # One warning for each letter that the font lacks; the box in its place says as much.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def label(text: str, most: int = 44) -> str:
    """Shortened in the middle, since long names tend to differ at one of their ends."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - most // 2 - 1) :]}"


def panels(count: int, *, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def along_steps(axes: Axes, measure: str, title: str = "") -> None:
    axes.set(xlabel="step", ylabel=label(measure), title=label(title, 54))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def thinned(values: np.ndarray, most: int = _MOST_POINTS) -> np.ndarray:
    """Means of neighbouring steps, along the last axis, where there are too many to draw."""
    if values.shape[-1] <= most:
        return values
    size = math.ceil(values.shape[-1] / most)
    parts = np.split(values, range(size, values.shape[-1], size), axis=-1)
    return np.stack([part.mean(-1) for part in parts], axis=-1)


def line(axes: Axes, steps: np.ndarray, values: np.ndarray, style: int) -> Line2D:
    """`values` is one series, or one for each seed."""
    steps, series = thinned(steps), thinned(np.atleast_2d(values))
    colour, every = COLOURS[style % MOST_LINES], max(1, len(steps) // 7)
    if len(series) > 1:
        axes.fill_between(steps, series.min(0), series.max(0), color=colour, alpha=0.13, linewidth=0)
    return axes.plot(
        steps,
        series.mean(0),
        color=colour,
        linestyle=_DASHES[style % MOST_LINES],
        linewidth=1.4,
        marker=MARKERS[style % MOST_LINES],
        markersize=4.5,
        markerfacecolor="white" if style % 2 else colour,
        markevery=(style % every, every),
    )[0]


def baseline(axes: Axes, value: float) -> Line2D:
    return axes.axhline(value, color="#777777", linewidth=1, linestyle=(0, (3, 3)), zorder=1.5)


def legend(axes: Axes, entries: Sequence[tuple[str, Artist]], width: int = 44) -> float:
    """Below the axes, where it hides no line, within `width` letters. Return its height in inches."""
    names = [label(name, width) for name, _ in entries]
    columns = int(np.clip((width + 16) // (max(map(len, names), default=0) + 13), 1, 3))
    below = axes.transAxes + ScaledTranslation(0, -0.38, axes.figure.dpi_scale_trans)
    made = axes.legend(
        [artist for _, artist in entries],
        ["name"] * len(names),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        columnspacing=1.2,
    )
    # Set afterwards, because matplotlib drops an entry whose name begins with an underscore.
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set_text(name)
    return 0.175 * math.ceil(len(names) / columns)


def space_evenly(figure: Figure, legend_height: float) -> None:
    """For panels alike, with short ticks: several times quicker than a layout that measures every label."""
    grid = figure.axes[0].get_gridspec()
    assert grid is not None
    rows, columns = grid.get_geometry()
    left, right, above, below = 0.72, 0.08, 0.3, 0.58 + legend_height
    inner_width = figure.get_figwidth() / columns - left - right
    inner_height = figure.get_figheight() / rows - above - 0.58
    figure.set_figheight(figure.get_figheight() + rows * legend_height)
    width, height = figure.get_size_inches()
    figure.set_layout_engine(None)
    figure.subplots_adjust(
        left=left / width,
        right=1 - right / width,
        top=1 - above / height,
        bottom=below / height,
        wspace=(left + right) / inner_width,
        hspace=(above + below) / inner_height,
    )
