"""While the measuring is at fault: maps that give each column the source's values of the same rank."""

from dataclasses import dataclass

import numpy as np

from ouda_core.drift.recent import Recent
from ouda_core.drift.table.mixes import Mixes
from ouda_core.drift.table.scale import LEVELS, Scale, interpolated, quantiles, ranks
from ouda_core.drift.table.signs import TAILS, Signs
from ouda_core.drift.witness import Record

# Values kept of each column; and how many until the alarm, or when the maps have just made rows stranger.
_POOL, _SMALL_POOL = 512, 48
# Where the class changes less often than this, the pool takes fewer rows, so that it spans many runs.
_MIXED, _SLOWEST = 0.25, 0.125
# In rows: the relief that sets the strength, that chooses the maps, and that notices the drift's end.
_STEADY, _CONTEST, _QUICK = 1000, 200, 16
# Shares of the strangeness: maps that relieve the first apply in full; the second, explain the drift.
_FULL_RELIEF, _SURE = 0.14, 0.5
# Their least strength, unless the rows become stranger by this many deviations of the relief.
_LEAST, _HARMFUL = 0.3, 0.7
# When this share of the columns fit no mix, the best mix has soaked up drift, and is not believed.
_WIDESPREAD = 0.25
# The other columns have then probably moved too, and need only the rest of the usual evidence.
_LAXER = 0.6
# One column is corrected alone if that gives this share of the relief that correcting all gives.
_ALONE = 0.8
# Below 1, so that a bias of the answers fades and does not confirm itself.
_TRUST = 0.7
# Rival mixes: in each, one class has this share on top of its part of the rest. More classes get no rivals.
_LOPSIDED, _MOST_RIVALS = 0.85, 12
# In deviations of strangeness, beyond chance: by so much a rival must do better. One class alone is
# tighter than a mix, which flatters its maps by up to half of this.
_MARGIN = 0.35
# Fewer rows in runs hold only a class or two, and the maps would spread those over all.
_FIRST_RUNS = 64
_AS_GIVEN = "given_"
# The chance that two rows differ in class, when nine in ten have one.
_ONE_CLASS = 0.18


def pooled(record: Record, values: np.ndarray, *, alarm: bool) -> tuple[np.ndarray, float]:
    """The recent values, and the share of them that is new.

    Each column is sorted, and forgets at random, on its own. So the pool holds no row. A gap is infinite,
    since a state with NaN would differ from its own copy.
    """
    pool = record.get("pool", values[:0])
    size = _POOL if alarm and not record.get("outdated") else _SMALL_POOL
    if len(pool) + len(values) > size:
        random = np.random.default_rng(int(record["seen"]))
        if len(pool) >= size == _POOL:
            values = values[random.random(len(values)) < np.clip(record["changes"] / _MIXED, _SLOWEST, 1)]
        if (room := max(size - len(values), 0)) < len(pool):
            pool = random.permuted(pool, axis=0)[:room]
    pool = np.sort(np.concatenate([pool, np.where(np.isnan(values), np.inf, values)]), 0)
    return pool.astype(np.float32), len(values) / len(pool)  # The values have no more digits than that.


@dataclass(frozen=True)
class Repair:
    scale: Scale
    signs: Signs
    mixes: Mixes
    classes: np.ndarray
    """Of the groups."""

    def refitted(self, record: Record, pool: np.ndarray, excess: np.ndarray) -> Record:
        """Maps, and the columns that they apply to: for the believed mix, for each rival mix, and for the
        worst column alone. The pool's gaps are NaN, and `excess` has a row for each kind of sign."""
        ordered, rows = np.sort(pool.T), (~np.isnan(pool)).sum(0)
        levels, inputs = self.scale.levels(ordered), np.nan_to_num(quantiles(pool, LEVELS))
        fitted = self.mixes.fitted(levels, rows)
        beyond = excess[TAILS].max(0) > 1  # This shows in fewer rows than a gap in the levels does.
        misfits = (beyond | (self.mixes.gaps(levels, rows, fitted) > 1)).sum()
        # Answers that come in runs show the mix. Others may only show a bias, and so get rivals.
        believed = self.mixes.shares + _TRUST * _in_runs(record) * (
            record.get("votes", 0) - self.mixes.shares
        )
        spread = np.clip((misfits - 1) / len(rows) / _WIDESPREAD, 0, 1)
        mix = fitted + spread * (believed - fitted)
        classes = np.eye(len(mix))[: len(mix) * (len(mix) <= _MOST_RIVALS)]
        mixes = np.vstack([mix, fitted, _LOPSIDED * classes + (1 - _LOPSIDED) * self.mixes.shares])
        shares = np.mean(ranks(ordered, inputs), 0).T
        maps = np.array([interpolated(shares, each, self.scale.knots) for each in self.mixes.at(mixes)])
        moved = beyond | (self.mixes.gaps(levels, rows, mixes) > 1 - _LAXER * spread)
        moved &= inputs[:, -1] > inputs[:, 0]
        maps, moved = (
            np.r_[maps, maps[:1]],
            np.r_[moved, moved[:1] & (np.arange(len(rows)) == excess.max(0).argmax())],
        )
        # They only rank the maps, and in 32 bits would be a fifth of what a drifted stream holds.
        scores = self.scale.scores(np.vstack(maps)).reshape(maps.shape).astype(np.float16)
        return {"inputs": inputs, "maps": maps.astype(np.float32), "scores": scores, "moved": moved}

    def tried(self, record: Record, values: np.ndarray, scores: np.ndarray, new: float) -> Record:
        """Each column's strength: as far as the maps make these rows, and those before, less strange."""
        free = ~(np.isnan(values) | (values[..., None] == self.scale.atoms).any(2))
        versions = np.where(free & record["moved"][:, None], _mapped(values, record), scores)
        found = self.signs.strangeness(np.vstack([scores, *versions]))
        strangeness, groups = (each.reshape(-1, len(values)) for each in found)
        reliefs = strangeness[0] - strangeness[1:]
        measures = np.c_[strangeness[0], reliefs.T, np.square(reliefs).T]
        steady = Recent.within(record, "steady").after(measures, _STEADY)
        quick = Recent.within(record, "quick").after(measures, _QUICK)
        contest = Recent.within(record, "contest").after(measures, _CONTEST)
        # Wrong maps scramble a run, so the rows as they came are asked too.
        counted = {
            **self._counted(record, groups[1], new),
            **self._counted(record, groups[0], new, _AS_GIVEN),
        }
        in_runs = max(_in_runs(record), _in_runs(counted, _AS_GIVEN)) >= 0.5
        choice = self._choice(contest, rivals=not in_runs)
        strange, relief, deviation = _relief(steady, choice)
        strength = np.clip(relief / max(strange, deviation) / _FULL_RELIEF, _LEAST, 1)
        if in_runs and len(record["pool"]) < _FIRST_RUNS:
            strength = _LEAST
        # Maps that relieve little suit some runs of a class and not others, so only ordinary rows end them.
        now_strange, now_relief, now_deviation = _relief(quick, choice)
        ordinary = now_strange < self.signs.limits[0] and now_relief < -_HARMFUL * now_deviation
        outdated = ordinary or (now_relief < 0 and bool(record.get("sure")))
        return {
            "outputs": record["maps"][choice].T.astype(np.float64, order="C"),
            "strengths": record["moved"][choice] * strength * (not outdated),
            "outdated": np.array(outdated),
            "sure": np.array(relief > _SURE * max(strange, deviation) and not 0 < choice < len(versions) - 1),
            "steady": (Recent() if outdated else steady).packed(),
            "contest": (Recent() if outdated else contest).packed(),
            "quick": quick.packed(),
            **counted,
        }

    def _choice(self, contest: Recent, *, rivals: bool) -> int:
        """The believed mix, unless a rival clearly does better and leaves ordinary rows; or one column."""
        strange, reliefs = contest.mean[0], contest.mean[1:].reshape(2, -1)[0]
        best = int(reliefs[:-1].argmax())
        clearly = reliefs[best] - reliefs[0] > _MARGIN + contest.samples**-0.5
        best *= int(rivals and clearly and strange - reliefs[best] < self.signs.limits[0])
        return len(reliefs) - 1 if reliefs[-1] > _ALONE * reliefs[best] > 0 else best

    def _counted(self, record: Record, groups: np.ndarray, new: float, of: str = "") -> Record:
        """The classes that the pool's rows seem to have, and how often they change from row to row."""
        answers, new = self.classes[groups], new if f"{of}votes" in record else 1
        changes = (answers != np.r_[record.get(f"{of}answer", answers[0]), answers[:-1]]).mean()
        votes = np.bincount(answers, minlength=len(self.mixes.counts)) / len(answers)
        return {
            f"{of}votes": (1 - new) * record.get(f"{of}votes", 0) + new * votes,
            f"{of}changes": np.array((1 - new) * record.get(f"{of}changes", 0) + new * changes),
            f"{of}answer": answers[-1:],
        }


def _in_runs(record: Record, of: str = "") -> float:
    """From 0, where the class changes from row to row as often as by chance, to 1."""
    if f"{of}votes" not in record:
        return 0.0
    chance = 1 - np.square(record[f"{of}votes"]).sum()
    # Rows that all seem of one class show no runs, and a drift can make any rows seem so.
    return (
        0.0 if of and chance < _ONE_CLASS else max(1 - float(record[f"{of}changes"]) / max(chance, 1e-9), 0.0)
    )


def _mapped(values: np.ndarray, record: Record) -> np.ndarray:
    """About the scores that the values would have under each of the maps."""
    knots, columns = record["inputs"], np.arange(values.shape[1])
    place = interpolated(np.nan_to_num(values), knots, np.tile(np.arange(len(LEVELS)), (len(knots), 1)))
    below = place.astype(int).clip(max=len(LEVELS) - 2)
    low, high = record["scores"][:, below, columns], record["scores"][:, below + 1, columns]
    return low + (place - below) * (high - low)


def _relief(recent: Recent, choice: int) -> tuple[float, float, float]:
    """The mean strangeness; and the mean and the root mean square of its fall."""
    relief, square = recent.mean[1:].reshape(2, -1)[:, choice]
    return recent.mean[0], relief, max(square**0.5, 1e-9)
