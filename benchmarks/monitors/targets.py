"""The figures of the parts, beside their targets."""

from collections.abc import Iterator

import polars as pl
from polars import col

from row import Row

PAIR = ("data", "model", "stream")
"""Looks are averaged for each of these first, so that a long stream does not outweigh the others."""


def _mean(looks: pl.DataFrame, value: pl.Expr) -> float:
    return looks.group_by(PAIR).agg(value.mean().alias("each"))["each"].mean()


def _error(looks: pl.DataFrame, of: str = "estimate") -> float:
    """Over the looks that have an estimate."""
    return _mean(looks.drop_nulls("estimate"), (col(of) - col("accuracy")).abs())


def _against_the_simple(work: str, looks: pl.DataFrame) -> Row:
    own, confidence, atc = (_error(looks, each) for each in ("estimate", "confidence", "atc"))
    found = f"{own:.1f}; mean confidence {confidence:.1f}, ATC {atc:.1f}"
    return Row(f"the estimate's error, {work}", found, "below both", own < min(confidence, atc))


def _cifar(looks: pl.DataFrame) -> Iterator[Row]:
    for (model, order), own in looks.group_by("model", "stream", maintain_order=True):
        most, found = 4.5 if order == "shuffled" else 7, f"{_error(own):.1f}"
        yield Row(f"the estimate's error, CIFAR-10, {model}, {order}", found, str(most), _error(own) <= most)
    for (model,), own in looks.filter(col("data") != "clean").group_by("model", maintain_order=True):
        gap = _mean(own, col("confidence") - col("accuracy"))
        found = f"{gap:+.1f}; {_error(own, 'confidence'):.1f} either way"
        yield Row(f"confidence less accuracy, corrupted, {model}", found, "within 6", abs(gap) <= 6)


def _tables(looks: pl.DataFrame) -> Iterator[Row]:
    made = looks.filter(col("stream") != "real")
    found = f"{_error(made):.1f}; mean confidence {_error(made, 'confidence'):.1f}"
    yield Row("the estimate's error, made streams of tables", found, "4", _error(made) <= 4)
    yield _against_the_simple("real targets of tables", looks.filter(stream="real"))
    gaps = looks.filter(stream="skewed").group_by(PAIR).agg(col("share").mean())["share"]
    found = f"within 0.1 on {(gaps <= 0.1).sum()} of {len(gaps)}; median {gaps.median():.2f}"
    yield Row("`class_shares`, skewed streams", found, "four in five", (gaps <= 0.1).mean() >= 0.8)


def _overall(looks: pl.DataFrame) -> Iterator[Row]:
    alone, late = looks.filter(late=False), looks.filter(late=True)
    holds = col("accuracy").is_between("low", "high")
    share, width = _mean(alone, holds), _mean(alone, col("high") - col("low"))
    found = (
        f"{share:.0%}, {width:.0f} points wide; no estimate at {_mean(alone, col('estimate').is_null()):.1%}"
    )
    yield Row("the 90% interval holds the truth", found, "80%", share >= 0.8)
    late = late.drop_nulls("labels")
    own, labels, without = _error(late), _error(late, "labels"), _error(alone.join(late, on=PAIR, how="semi"))
    found = f"{own:.1f}; labels alone {labels:.1f}, none {without:.1f}"
    found += f"; the interval holds {_mean(late, holds):.0%}"
    yield Row("the estimate's error with 5% late labels", found, "below both", own < min(labels, without))


def _bank(trials: pl.DataFrame) -> Iterator[Row]:
    for each in trials.iter_rows(named=True):
        work = f"log loss on `bank`, {each['model']}, {each['share']:.0%} late labels"
        found = f"{each['alone']:.3f} → {each['served']:.3f}"
        yield Row(work, found, f"one intercept: {each['intercept']:.3f}", each["served"] <= each["intercept"])


def _left_out(trials: pl.DataFrame) -> Iterator[Row]:
    for (table,), own in trials.group_by("data", maintain_order=True):
        score, simple = own["unknown"].mean(), own["confidence"].mean()
        found = f"AUROC {score:.2f}; known classes {own['gain'].min():+.1f} at worst"
        yield Row(f"a class left out of `{table}`", found, f"confidence: {simple:.2f}", score > simple)


def _strangers(trials: pl.DataFrame) -> Iterator[Row]:
    for (model,), own in trials.group_by("model", maintain_order=True):
        score, energy, gain = (own[each].mean() for each in ("unknown", "energy", "gain"))
        found, target = (
            f"AUROC {score:.2f}; known classes {gain:+.1f}",
            f"energy's {energy:.2f} + 0.05; within 3",
        )
        yield Row(f"30% other classes, {model}", found, target, score >= energy + 0.05 and gain >= -3)


def _cost(trials: pl.DataFrame) -> Iterator[Row]:
    for each in trials.iter_rows(named=True):
        parts = {name: each[name] for name in ("drift", "changed", "estimates")}
        found = f"{sum(parts.values()):.0f}%: " + ", ".join(
            f"{name} {share:.1f}" for name, share in parts.items()
        )
        work = f"the monitors in a step of ResNet-20, {each['data']}, batches of {each['size']}"
        yield Row(work, found, "15%", sum(parts.values()) <= 15)


def rows(found: dict[str, pl.DataFrame]) -> Iterator[Row]:
    estimates = {
        "resnet": _cifar,
        "layer-norm": _cifar,
        "tables": _tables,
        "styles": lambda looks: [_against_the_simple("PACS", looks)],
    }
    for part, summary in estimates.items():
        yield from summary(found[part].filter(late=False)) if part in found else ()
    if found.keys() & {"resnet", "layer-norm", "tables"}:
        yield from _overall(
            pl.concat([found[part] for part in estimates if part in found], how="diagonal_relaxed")
        )
    for part, summary in {
        "bank": _bank,
        "left-out": _left_out,
        "strangers": _strangers,
        "cost": _cost,
    }.items():
        yield from summary(found[part]) if part in found else ()
