"""Whether a table's recent rows are ones that its source could have given."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ouda_core.drift.recent import Recent
from ouda_core.drift.stacks import each_after, stacked
from ouda_core.drift.table.columns import CLOCK, CODE, FEWEST_FILLS, Columns
from ouda_core.drift.table.groups import FEWEST_ROWS, grouped
from ouda_core.drift.table.mixes import Mixes, best_mix
from ouda_core.drift.table.repair import Repair, pooled
from ouda_core.drift.table.scale import LEVELS, Scale, interpolated, quantiles
from ouda_core.drift.table.signs import KINDS, Signs
from ouda_core.drift.witness import Finding, Gist, Record, Witness
from ouda_core.inputs.classes import listing
from ouda_core.interfaces.finding import Cause, Correction

# In rows: a change has two thirds of its effect after so many.
_HORIZON = 100
# Standard errors, on top of `_NOTICEABLE`.
_CHANCE = 3.0
# Shares of the limit: above the first, values are pooled; below the second, an alarm ends.
_SUSPECT, _CALM = 0.5, 0.7
# In deviations of strangeness. A fault of measuring touches all rows. So rows above the first are taken
# for an unknown class, and shape no map, while the mean of the others is below the second.
_STRANGER, _ORDINARY = 3.0, 0.5
# The least share of those others. An unknown class may be half of a stream.
_FEWEST_KNOWN = 0.35
# A batch is seen in pieces of at most this many rows.
_PIECE = 64
# Of a larger batch, so many of the last rows are seen, and as many of the earlier ones.
_LATEST = 4096
# The maps are fitted again after as many rows as this share of the pool.
_REFIT = 0.06
# In normal scores: a column's mean that has moved less is not reported as a new mix or population.
_NOTICEABLE = 0.25
# Times chance: the squared shift of the means that a mix of classes may leave, and that rules one out.
_UNEXPLAINED = (2.5, 5.0)
# More rows teach the rehearsal little. Rare classes keep all of theirs.
_MOST_ROWS, _MOST_NUMBERS = 8000, 2**20
# With more classes times columns than this, their distributions would outweigh the model.
_MOST_DISTRIBUTIONS = 2**15
# What a step with no alarm reads of the record before it, beside the pool.
_FOLLOWED = ("prints", "still", "highest", "rises", "seen", "signs", "alarms")


class _Judged(NamedTuple):
    record: dict[str, np.ndarray]
    values: np.ndarray
    """The measurements, without fills and stuck columns."""
    scores: np.ndarray
    by_kind: np.ndarray
    """For each kind of sign and each column, its mean over its limit."""


@dataclass(frozen=True)
class TableWitness(Witness):
    name = "table"
    columns: Columns
    scale: Scale
    signs: Signs
    mixes: Mixes
    classes: np.ndarray
    """Of the groups, as positions among the mixes' classes."""

    @classmethod
    def rehearse(cls, rows: np.ndarray, labels: np.ndarray) -> Self | None:
        """None if no column is a measurement. The rows' order matters only for finding clocks and runs."""
        rows = _as_doubles(rows)
        columns = Columns.of(rows, labels)
        if not len(columns.measured):
            return None
        values = columns.measurements(rows, {})
        scale = Scale(quantiles(values, LEVELS))
        chosen = _chosen(values, labels)
        values, own = values[chosen], labels[chosen]
        # The summary of a tiny class would give its rows away, so it is kept as a part of the largest.
        counts = np.bincount(own)
        labels = np.unique(np.where(counts[own] < FEWEST_ROWS, counts.argmax(), own), return_inverse=True)[1]
        scores = scale.scores(values)
        groups = grouped(np.nan_to_num(scores), labels)
        signs = Signs.rehearse(scores, own, groups)
        labels *= (labels.max() + 1) * values.shape[1] <= _MOST_DISTRIBUTIONS
        classes = np.array([np.bincount(labels[groups == each]).argmax() for each in range(groups.max() + 1)])
        return cls(columns, scale, signs, Mixes.of(scale, values, labels), classes)

    @property
    def width(self) -> int:
        return len(self.columns.kinds)

    def see(self, record: Record, rows: np.ndarray) -> Record:
        if len(rows) <= _PIECE:
            return self._after(record, _as_doubles(rows), len(rows))
        seen = _thinned(len(rows))
        spans = np.diff(seen, prepend=-1)
        for piece in np.array_split(np.arange(len(seen)), -(-len(seen) // _PIECE)):
            record = self._after(record, _as_doubles(rows[seen[piece]]), int(spans[piece].sum()))
        return record

    def see_each(
        self, records: Sequence[Record], rows: np.ndarray, places: Sequence[Sequence[int]]
    ) -> Sequence[Record]:
        """Together, but for the streams with an alarm, with many rows, or with what may be a fill."""

        def after(stack: Record, rows: np.ndarray) -> Record:
            new, given = self._followed(stack, rows)
            return self._judged(stack, new, given, np.inf).record

        rows = _as_doubles(rows)
        odd = set(np.flatnonzero(self.columns.outside(rows)[:, self.columns.measured].any(1)).tolist())
        plain = [
            each
            for each, own in enumerate(places)
            if len(own) <= _PIECE
            and (odd.isdisjoint(own) or len(own) + len(records[each].get("pool", ())) < FEWEST_FILLS)
        ]
        new = each_after(
            after, [records[each] for each in plain], rows, [places[each] for each in plain], _FOLLOWED
        )
        found = dict(zip(plain, new, strict=True))
        for place in (
            np.flatnonzero(stacked(new, ["drifts"])["drifts"][:, 0] > _SUSPECT).tolist() if new else ()
        ):
            record = dict(found.pop(each := plain[place]))
            if not record["alarms"][1]:
                given = self.columns.measurements(rows[places[each]], record)
                found[each] = self._suspected(records[each], record, given, len(given))[0]
        return [
            found[each] if each in found else self.see(records[each], rows[own])
            for each, own in enumerate(places)
        ]

    def _after(self, record: Record, rows: np.ndarray, span: int) -> Record:
        """The rows stand for `span` rows of the stream."""
        new, given = self._followed(record, rows)
        pool = record.get("pool", given[:0])
        refit = "maps" not in record or new["seen"] - record["refitted"] >= _REFIT * len(pool)
        fills = self.columns.fills(np.concatenate([pool, given])) if refit else record["fills"]
        new, values, scores, by_kind = self._judged(record, new, given, fills)
        if new["drifts"][0] <= _SUSPECT:
            return new
        new, share = self._suspected(record, new, given, span)
        if not new["alarms"][1]:
            return new
        new = {**record, **new, "fills": fills}
        if refit:
            new["refitted"], stuck = new["seen"], self.columns.stuck(new)
            pool = np.where(np.isinf(new["pool"]) | (new["pool"] == fills) | (stuck > 1), np.nan, new["pool"])
            new |= self._repair.refitted(new, pool.astype(np.float64), by_kind[:-1])
        return new | dict(self._repair.tried(new, values, scores, share))

    def _suspected(
        self, record: Record, new: dict[str, np.ndarray], given: np.ndarray, span: int
    ) -> tuple[dict[str, np.ndarray], float]:
        """The new record with the values pooled, and their share of the pool."""
        given, known = self._without_strangers(Recent.within(record, "known"), given)
        alarm = new["alarms"][1]
        pool, share = pooled({**record, **new}, given, alarm=alarm)
        since = record.get("since", 0) + span
        since = np.array(since if alarm else min(since, len(pool)))
        return new | {"pool": pool, "since": since, "known": known.packed()}, share

    def _without_strangers(self, recent: Recent, given: np.ndarray) -> tuple[np.ndarray, Recent]:
        """Gaps for the values of very strange rows, in each column that ordinary rows show to be sound.

        A gap or a zero shows nothing, since a fault leaves those alone.
        """
        strangeness = self.signs.strangeness(self.scale.scores(given))[0][:, None]
        known = strangeness <= _STRANGER
        read = ~(np.isnan(given) | (given[..., None] == self.scale.atoms).any(2))
        recent = recent.after(np.hstack([read, read & known, (read & known) * strangeness]), _PIECE)
        readings, of_known, strange = recent.mean.reshape(3, -1)
        is_sound = (of_known > _FEWEST_KNOWN * readings) & (strange < _ORDINARY * of_known)
        return np.where(is_sound & ~known, np.nan, given), recent

    # The next two also take the stacks of `each_after`.

    def _followed(self, record: Record, rows: np.ndarray) -> tuple[Record, np.ndarray]:
        """The start of the next record, and the rows' measurements."""
        new = {**self.columns.followed(record, rows), "seen": np.array(record.get("seen", 0) + len(rows))}
        return new, self.columns.measurements(rows, new)

    def _judged(self, record: Record, new: Record, given: np.ndarray, fills: np.ndarray | float) -> _Judged:
        stuck, width = self.columns.stuck(new), given.shape[-1]
        values = np.where((given == fills) | (stuck > 1), np.nan, given)
        scores = self.scale.scores(values.reshape(-1, width))
        signs = np.concatenate([self.signs.of(scores), np.where(np.isnan(scores), 0, scores)], 1)
        recent = Recent.within(record, "signs").after(signs.reshape(*given.shape[:-1], -1), _HORIZON)
        excess = self.signs.excess(recent.mean[..., :-width], recent.samples)
        by_kind = excess[..., 1:].reshape(*stuck.shape[:-1], len(KINDS), width)
        by_kind = by_kind * ~self.columns.clocks(new)[..., None, self.columns.measured]
        of_values, of_gaps = by_kind[..., :-1, :].max(-2), by_kind[..., -1, :]
        each = np.maximum(np.maximum(of_values, of_gaps), np.minimum(stuck * (stuck > 1), of_gaps + 1.01))
        # Empty and stuck columns sound the alarm, but say nothing against the others' values.
        drifts = np.maximum(excess[..., :1], np.array([each.max(-1), of_values.max(-1)]).T)
        alarms = drifts > np.where(record.get("alarms", False), _CALM, 1)
        judged = {"signs": recent.packed(), "columns": each, "drifts": drifts, "alarms": alarms}
        return _Judged({**new, **judged}, values, scores, by_kind)

    @cached_property
    def _repair(self) -> Repair:
        return Repair(self.scale, self.signs, self.mixes, self.classes)

    def finding(self, record: Record) -> Finding:
        if "alarms" not in record:
            return Finding(drift=0.0, alarm=False)
        alarm, columns = bool(record["alarms"].any()), np.zeros(self.width)
        columns[self.columns.measured] = record["columns"]
        return Finding(
            drift=float(record["drifts"][0]),
            alarm=alarm,
            cause="measuring" if alarm else self._harmless_cause(Recent.within(record, "signs")),
            columns=columns,
            correction=self._correction(record),
        )

    def gist(self, record: Record) -> Gist:
        return self.gist_of_each([record])[0] if "alarms" in record else Gist(0.0, False)

    def gist_of_each(self, records: Sequence[Record]) -> list[Gist]:
        stack = stacked(records, ["drifts", "alarms", "rises"])
        clocks = self.columns.clocks(stack).view(f"V{self.width}")[:, 0]
        alarms = np.asarray(stack["alarms"].any(1))
        return list(map(Gist, stack["drifts"][:, 0].tolist(), alarms.tolist(), clocks.tolist()))

    def _harmless_cause(self, recent: Recent) -> Cause | None:
        means, classes = recent.mean[-len(self.columns.measured) :], self.mixes.means
        limit = _NOTICEABLE + _CHANCE * (1 / recent.samples + 1 / self.mixes.counts.sum()) ** 0.5
        if np.abs(means - self.mixes.shares @ classes).max() <= limit:
            return None
        return "population" if np.abs(means - best_mix(classes, means) @ classes).max() > limit else "classes"

    def by_classes(self, record: Record) -> float:
        if "signs" not in record:
            return 1.0
        recent, classes = Recent.within(record, "signs"), self.mixes.means
        mix = best_mix(classes, means := recent.mean[-len(self.columns.measured) :])
        chance = 1 / recent.samples + np.square(mix) @ (1 / self.mixes.counts)
        return float(np.interp(np.square(means - mix @ classes).mean() / chance, _UNEXPLAINED, (1, 0)))

    def strangeness(self, record: Record, rows: np.ndarray, *, corrected: bool) -> np.ndarray:
        values = self.columns.measurements(_as_doubles(rows), record)
        if corrected and len(moved := np.flatnonzero(record.get("strengths", ()))):
            old = values[:, moved]
            new = interpolated(np.nan_to_num(old), record["inputs"][moved], record["outputs"][moved])
            stays = (old[..., None] == self.scale.atoms[moved]).any(2)
            values[:, moved] += ~stays * record["strengths"][moved] * (new - old)
        pieces = np.array_split(values, -(-len(values) // _LATEST))
        return np.concatenate([self.signs.strangeness(self.scale.scores(each))[0] for each in pieces])

    def _correction(self, record: Record) -> Correction | None:
        clocks, strengths = self.columns.clocks(record).nonzero()[0], record.get("strengths", np.empty(0))
        if not (len(moved := strengths.nonzero()[0]) or len(clocks)):
            return None
        places = self.columns.measured[moved]
        inputs, outputs, fills = (record.get(key, strengths)[moved] for key in ("inputs", "outputs", "fills"))
        kept = np.c_[self.scale.atoms[moved], fills, self.columns.marks[places]]
        since, ranges = int(record.get("since", 0)), self.columns.ranges[:, clocks]
        return Correction(places, inputs, outputs, strengths[moved], kept, since, clocks, ranges)

    def lines(self, names: Sequence[str] | None = None) -> list[str]:
        columns, called = self.columns, np.array(names or range(self.width)).astype(str)
        marked = ~np.isnan(columns.marks)
        marked[columns.measured] |= ~np.isnan(self.scale.atoms).all(1)
        kinds = {
            "Corrected once rows arrive that the source could not have given": columns.measured,
            "Codes, which are left alone": columns.kinds == CODE,
            "Clocks or counters, which are held within the source's range": columns.kinds == CLOCK,
            "With zeros, marks for gaps or other common values, which stay as they are": marked,
        }
        return [
            *(
                f"{what}: {listing(called[which].tolist())}."
                for what, which in kinds.items()
                if len(called[which])
            ),
            "A new mix of classes, or more rows from one part of the source, changes nothing. "
            f"The alarm's limits lie above what such parts of {self.mixes.counts.sum():,} source rows show.",
        ]

    def column_scales(self) -> tuple[np.ndarray, np.ndarray]:
        centres, spreads = self.columns.ranges.mean(0), np.ptp(self.columns.ranges, axis=0) / 2
        centres[self.columns.measured] = self.scale.knots[:, len(LEVELS) // 2]
        spreads[self.columns.measured] = self.scale.unit
        return centres, spreads

    def state(self) -> dict[str, np.ndarray]:
        return _flat(asdict(self))

    @classmethod
    def of_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        return _built(cls, state)


def _thinned(count: int) -> np.ndarray:
    """The places of the rows to see. At random, as every tenth row may be of one device or class."""
    if count <= 2 * _LATEST:
        return np.arange(count)
    earlier = np.random.default_rng(0).choice(count - _LATEST, _LATEST, replace=False)
    return np.r_[np.sort(earlier), count - _LATEST : count]


@np.errstate(over="ignore")
def _as_doubles(rows: np.ndarray) -> np.ndarray:
    """Rounded as memories see them, so that a common value is the same in either precision."""
    rounded = rows.astype(np.float32)
    return np.where(np.isfinite(rounded), rounded, np.nan).astype(np.float64)


def _chosen(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The rows to rehearse on, in a random order that does not depend on the one they came in."""
    order = np.lexsort((*values.T[:: -(-values.shape[1] // _PIECE)], labels))
    order = np.random.default_rng(0).permutation(order)
    counts = np.bincount(labels)
    places = labels[order].argsort(kind="stable").argsort() - np.sort(labels[order]).searchsorted(
        labels[order]
    )
    most = np.clip(_MOST_NUMBERS // values.shape[1], _MOST_ROWS // 8, _MOST_ROWS)
    return order[
        places
        < np.maximum(counts * most / len(order), most / 4 / len(counts)).clip(FEWEST_ROWS)[labels[order]]
    ]


def _flat(parts: Mapping[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    flat: dict[str, np.ndarray] = {}
    for key, value in parts.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _built(kind: Any, state: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    paths = {prefix + each.name: each.type for each in fields(kind)}
    return kind(
        *(state[path] if own is np.ndarray else _built(own, state, f"{path}.") for path, own in paths.items())
    )
