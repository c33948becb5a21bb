"""What a replay shows: a row for each method, and a recommendation."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np

from ouda_core.inputs.classes import listing
from ouda_core.replay.playing import Played, Track
from ouda_core.serving.quality import Comparison, dependence

Verdict = Literal["better", "worse", "no gain", "trades classes", "too thin"]
_RISK = 0.05
# In points. A smaller gain is not worth a part that can fail.
_NEGLIGIBLE = 0.5
# Fewer labels cannot show any gain under about 20 points, so the estimate decides in their place.
_FEW_LABELS = 30


@dataclass(frozen=True, kw_only=True)
class Row:
    """Accuracies, shares and gains are in percent or points. What is not known is None."""

    method: str
    accuracy: float | None
    balanced_accuracy: float | None
    estimated_accuracy: float | None
    changed: float
    late_labels: int
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    evidence: Literal["labels", "estimate"] | None = None
    verdict: Verdict | None = None
    recommended: bool = False


class Judgement:
    def __init__(self, played: Played) -> None:
        self.played, self._source = played, played.tracks[0]
        order = np.concatenate(played.looks)
        self._scored = order[played.labels[order] >= 0]
        self._truth = played.labels[self._scored]
        self._alarm = self._source.drift[self._scored] > 1
        self.labelled = len(self._scored)
        self.by_labels = self.labelled >= min(_FEW_LABELS, len(order))
        rows = [self._row(self._source), *map(self._judged, played.tracks[1:])]
        chosen, self.recommendation = self._choice(rows)
        self.rows = [replace(row, recommended=row is chosen) for row in rows]

    def right(self, track: Track) -> np.ndarray:
        return track.answers[self._scored] == self._truth

    def recalls(self, track: Track) -> dict[int, float]:
        """Of each class that has labels."""
        counts, right = np.bincount(self._truth), np.bincount(self._truth, self.right(track))
        return {int(each): 100 * right[each] / counts[each] for each in np.flatnonzero(counts)}

    def _row(self, track: Track) -> Row:
        return Row(
            method=track.name,
            accuracy=100 * float(self.right(track).mean()) if self.labelled else None,
            balanced_accuracy=float(np.mean(list(self.recalls(track).values()))) if self.labelled else None,
            estimated_accuracy=_mean(track.estimate),
            changed=100 * float(np.mean(track.answers != self._source.answers)),
            late_labels=track.labelled,
        )

    def _judged(self, track: Track) -> Row:
        row = self._row(track)
        gain, low, high = self._paired(track, self._source) if self.by_labels else self._estimated(track)
        # Only a changed answer can gain or lose.
        most = max(row.changed, abs(gain or 0))
        low, high = max(low, -most), min(high, most)
        verdict: Verdict = "too thin"
        if high < 0:
            verdict = "worse"
        elif high < _NEGLIGIBLE:
            verdict = "no gain"
        elif low > 0:
            verdict = "trades classes" if self._given_up(track) else "better"
        evidence: Literal["labels", "estimate"] = "labels" if self.by_labels else "estimate"
        return replace(row, gain=gain, gain_low=low, gain_high=high, evidence=evidence, verdict=verdict)

    def _paired(self, track: Track, other: Track) -> tuple[float, float, float]:
        """The gain, and an interval so wide that those of all the methods hold together (Bonferroni)."""
        first, second = self.right(track), self.right(other)
        gains = first.astype(float) - second
        low, high = _as_independent(first, second)
        quantile, methods = NormalDist().inv_cdf, len(self.played.tracks) - 1
        wider = self._sharing(gains) ** 0.5 * quantile(1 - _RISK / 2 / methods) / quantile(1 - _RISK / 2)
        middle, reach = (low + high) / 2, (high - low) / 2 * wider
        return 100 * float(gains.mean()), middle - reach, middle + reach

    def _sharing(self, gains: np.ndarray) -> float:
        """How many neighbours are worth one independent sample, by the larger of two counts."""
        if not gains.var():
            return 1.0
        # A gain that starts with the alarm is no error that neighbours share.
        levels = [gains[at].mean() if at.any() else 0 for at in (~self._alarm, self._alarm)]
        rest = gains - np.where(self._alarm, levels[1], levels[0])
        # A run of one class may be one scene, which is a single piece of evidence however long it lasts.
        scenes = np.bincount(np.r_[0, np.diff(self._truth) != 0].cumsum(), gains - gains.mean())
        of_scenes = scenes @ scenes / len(gains) * len(scenes) / max(len(scenes) - 1, 1)
        return max(1.0, dependence(rest) * rest.var() / gains.var(), of_scenes / gains.var())

    def _estimated(self, track: Track) -> tuple[float | None, float, float]:
        """From the far ends of both intervals, since an estimate's error does not average out over time."""
        source, changed = self._source, np.zeros(len(track.answers))
        for rows in self.played.looks:
            changed[rows] = 100 * np.mean(track.answers[rows] != source.answers[rows])
        gain = np.where(changed > 0, track.estimate - source.estimate, 0).clip(-changed, changed)
        low = np.nan_to_num(track.low - source.high, nan=-100).clip(-changed, changed)
        high = np.nan_to_num(track.high - source.low, nan=100).clip(-changed, changed)
        return _mean(gain), float(low.mean()), float(high.mean())

    def _given_up(self, track: Track) -> list[str]:
        """The classes whose recall clearly falls, where the mean recall falls with them."""
        if not self.by_labels or sum(self.recalls(track).values()) >= sum(
            self.recalls(self._source).values()
        ):
            return []
        first, second = self.right(track), self.right(self._source)
        members = {each: self._truth == each for each in self.recalls(track)}
        highs = {each: _as_independent(first[at], second[at])[1] for each, at in members.items()}
        return [self.played.classes[each] for each, high in highs.items() if high < 0]

    def _choice(self, rows: list[Row]) -> tuple[Row | None, str]:
        source, *others = rows
        tracks = {track.name: track for track in self.played.tracks}
        if better := [row for row in others if row.verdict == "better"]:
            chosen = better[0]
            for row in better[1:]:
                if self.by_labels and self._paired(tracks[row.method], tracks[chosen.method])[1] > 0:
                    chosen = row
            size = chosen.gain_low if chosen.gain is None else chosen.gain
            gain = f"{size:.1f} points ({chosen.gain_low:.1f} to {chosen.gain_high:.1f})"
            if not self.by_labels:
                return chosen, (
                    f"Use `{chosen.method}`: by the estimate it gains {gain} over the source model. "
                    "The estimate cannot see a change in what the labels mean, so confirm it with some."
                )
            given = f", with {chosen.late_labels:,} late labels" * bool(chosen.late_labels)
            return chosen, f"Use `{chosen.method}`: on this log it gains {gain} over the source model{given}."
        if unclear := [row.method for row in others if row.verdict == "too thin"]:
            basis = f"{self.labelled:,} labelled samples" if self.by_labels else "the estimate alone"
            more = (
                "Replay a longer log"
                if self.labelled == len(self.played.labels)
                else "Label a few hundred more, chosen at random"
            )
            return None, (
                f"The evidence is too thin: {basis} cannot tell {listing(unclear)} from the source model. "
                f"{more}."
            )
        if trading := [row.method for row in others if row.verdict == "trades classes"]:
            return source, (
                f"Keep the source model, unless only accuracy counts: `{trading[0]}` gains some by giving up "
                f"{listing(self._given_up(tracks[trading[0]]))}."
            )
        harm = (
            f", and {listing(worse)} did harm"
            if (worse := [x.method for x in others if x.verdict == "worse"])
            else ""
        )
        return source, f"Keep the source model: on this log no method gains even {_NEGLIGIBLE} points{harm}."


def _as_independent(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The gain's 95% interval, from the counts alone."""
    return replace(Comparison().after(first, second), latest=np.zeros(0)).gain_interval


def _mean(values: np.ndarray) -> float | None:
    """None unless it is known for most samples."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if 2 * len(known) > len(values) else None
