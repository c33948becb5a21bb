"""The report of a replay."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ouda_core.experiments.report.content import Cell, Number, Picture, Report, Section, Table, number_or_none
from ouda_core.experiments.report.figures import plotting
from ouda_core.replay.playing import Played, Track
from ouda_core.replay.verdict import Judgement, Row

_MOST_POINTS = 60
# Of labelled samples in one point of a curve, whose standard error is then at most 5 points.
_POINT_SAMPLES = 100
_MOST_ROWS = 50


def replay_report(title: str, judged: Judgement) -> Report:
    played, source = judged.played, judged.played.tracks[0]
    labels, samples = played.labels, len(played.labels)
    streams = f" in {len(played.streams):,} streams, each adapted on its own" * (len(played.streams) > 1)
    handed_in = any(row.late_labels for row in judged.rows)
    use = "were also handed in late, so the answers are not unsupervised" if handed_in else "only scored them"
    summary = [
        f"{samples:,} samples{streams}, each batch answered right after adapting to it. "
        + (f"{judged.labelled:,} labels {use}." if judged.labelled else "There were no labels."),
        judged.recommendation,
    ]

    def right(track: Track) -> np.ndarray:
        return np.where(labels >= 0, 100.0 * (track.answers == labels), np.nan)

    def changed(track: Track) -> np.ndarray:
        return 100.0 * (track.answers != source.answers)

    curves = {
        "accuracy": ("accuracy on the labels (%)", right, "Each point has about a hundred labels or more."),
        "estimate": (
            "estimated accuracy (%)",
            lambda track: track.estimate,
            "As the model would have told it then, with its 90% interval. It lags behind a change.",
        ),
        "changed": ("answers changed (%)", changed, "The answers that differ from the source model's."),
    }
    pictures = [
        Picture(name, caption, partial(_curves, played, measure, values, bands=name == "estimate"))
        for name, (measure, values, caption) in curves.items()
        if any(np.isfinite(values(track)).any() for track in played.tracks)
    ]
    if np.isfinite(source.drift).any():
        caption = "How far the input is from the source. Above the dashed line the alarm is on."
        caption += " This is the stream that is farthest off." * (len(played.streams) > 1)
        pictures.append(Picture("drift", caption, partial(_drift, source.drift)))
    sections = [
        Section("Methods", [_methods(judged)]),
        Section("Over time", pictures),
        Section("Keys", [_keys(played)] if len(played.streams) > 1 else []),
        Section("Classes", [_recalls(judged)] if judged.labelled else []),
        Section("Notes", played.notes),
    ]
    return Report(title, summary, [section for section in sections if section.parts])


def _gain(row: Row) -> Cell:
    if row.gain is None:
        return None
    return Number(row.gain, style="+.1f", remark=f"({row.gain_low:+.1f} to {row.gain_high:+.1f})")


def _methods(judged: Judgement) -> Table:
    rows = judged.rows
    columns: dict[str, list[Cell]] = {
        "method": [row.method for row in rows],
        "accuracy": [number_or_none(row.accuracy) for row in rows],
        "balanced": [number_or_none(row.balanced_accuracy) for row in rows],
        "estimated": [number_or_none(row.estimated_accuracy) for row in rows],
        "changed": [Number(row.changed) for row in rows],
        "gain" if judged.by_labels else "estimated gain": list(map(_gain, rows)),
        "verdict": [row.verdict or "" for row in rows],
    }
    shown = {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}
    by_labels = "The gains' 95% intervals hold together, and allow for neighbours that share their errors."
    unknown = "An estimate is missing where the input is too far from the source, or no source was given."
    return Table(
        name="replay",
        title="Each method beside the source model, in percent",
        header=list(shown),
        rows=list(zip(*shown.values(), strict=True)),
        notes=[by_labels if judged.by_labels else "A gain's range is that of both estimates' 90% intervals."]
        + [unknown] * any(row.estimated_accuracy is None for row in rows),
        baselines=frozenset([0]),
    )


def _keys(played: Played) -> Table:
    """A gain on the whole may hide one device's loss."""
    entries = []
    for key, rows in played.streams.items():
        known, drift = rows[played.labels[rows] >= 0], float(played.tracks[0].drift[rows].max())
        right = [
            100 * float(np.mean(each.answers[known] == played.labels[known]))
            for each in played.tracks
            if len(known)
        ]
        cells: list[Cell] = [key, Number(len(rows), style=",d"), None if np.isnan(drift) else Number(drift)]
        scores = [Number(right[place]) if right else None for place in range(len(played.tracks))]
        cells += [Number(len(known), style=",d"), *scores] if played.labels.max() >= 0 else []
        entries.append(((min(right[1:]) - right[0] if right else 0, -drift), cells))
    entries.sort(key=lambda entry: entry[0])
    header = ["key", "samples", "highest drift", "labels", *(track.name for track in played.tracks)]
    return Table(
        name="keys",
        title="Each key's drift and accuracy, from the one that loses most",
        header=header[: len(entries[0][1])],
        rows=[cells for _, cells in entries[:_MOST_ROWS]],
        notes=[f"These are {_MOST_ROWS} of {len(entries):,} keys."] * (len(entries) > _MOST_ROWS),
    )


def _recalls(judged: Judgement) -> Table:
    played = judged.played
    source, *others = recalls = [judged.recalls(track) for track in played.tracks]
    counts = np.bincount(played.labels[played.labels >= 0])
    worst = sorted(source, key=lambda each: min(other[each] for other in others) - source[each])
    return Table(
        name="recall",
        title="Recall in percent, from the class that loses most",
        header=["class", "labels", *(track.name for track in played.tracks)],
        rows=[
            [
                played.classes[each],
                Number(int(counts[each]), style=",d"),
                *(Number(of[each]) for of in recalls),
            ]
            for each in worst[:_MOST_ROWS]
        ],
        notes=[f"These are {_MOST_ROWS} of {len(worst):,} classes."] * (len(worst) > _MOST_ROWS),
    )


def _windows(values: np.ndarray) -> list[np.ndarray]:
    """Stretches of the log with equally many known values."""
    known = np.flatnonzero(np.isfinite(values))
    return np.array_split(known, np.clip(len(known) // _POINT_SAMPLES, 1, _MOST_POINTS)) if len(known) else []


def _axes(measure: str, samples: int) -> tuple[Figure, Axes]:
    figure, (axes,) = plotting.panels(1, size=(7.8, 2.9))
    plotting.along_steps(axes, "", measure)
    axes.set(xlabel="samples", xlim=(0, samples))
    return figure, axes


def _curves(played: Played, measure: str, values: Callable[[Track], np.ndarray], *, bands: bool) -> Figure:
    figure, axes = _axes(measure, len(played.labels))
    lines = []
    for style, track in enumerate(played.tracks):
        if not (windows := _windows(series := values(track))):
            continue
        places, means, low, high = (
            np.array([each[rows].mean() for rows in windows])
            for each in (np.arange(len(series)), series, track.low, track.high)
        )
        lines.append((track.name, line := plotting.line(axes, places, means, style)))
        if bands:
            axes.fill_between(places, low, high, color=line.get_color(), alpha=0.13, linewidth=0)
    plotting.legend(axes, lines, 76)
    return figure


def _drift(drift: np.ndarray) -> Figure:
    figure, axes = _axes("drift of the input, times the limit", len(drift))
    windows = _windows(drift)
    places, highest = np.array([(rows.mean(), drift[rows].max()) for rows in windows]).T
    plotting.line(axes, places, highest, 6).set(linestyle="-", marker="" if len(windows) > 1 else "o")
    plotting.baseline(axes, 1)
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.2))
    return figure
