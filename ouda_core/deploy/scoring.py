"""`ouda score`: the answers of a job, as they were served, against labels that came later."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ouda_core.config.components import Resolver
from ouda_core.deploy.late_labels import LabelFile, labelled
from ouda_core.inputs.classes import listing, loosely
from ouda_core.jobs.folder import JobFolder, folder_beside
from ouda_core.serving.quality import Comparison, Quality, gaps
from ouda_core.support.errors import UserError

_NO_CLASS = ("none", "nil", "missing", "", ".")
_LOGGED = ("classes", "reading", "labelled")


@dataclass(frozen=True)
class Score:
    comparison: Comparison
    balanced: tuple[float, float]
    """The mean recall of the classes: as served, and of the source model."""
    quality: dict[str, float]
    """Of the served probabilities, by the name of each measure that the answers allow."""
    notes: list[str]


def score(resolver: Resolver, answers: Path, labels: Any) -> Score:
    log = _log(answers)
    file = LabelFile.read(resolver, labels, log[0].get("reading", {}))
    if not file.labels:
        raise UserError(" ".join(["labels:", *file.notes]))
    served_rows, source_rows = (
        _column(resolver, answers, name) for name in ("prediction", "source_prediction")
    )
    if file.by_row:
        file = file.of_input(None, _row_count(answers, [name for name, _ in served_rows]))
    found: dict[str, tuple[str, str]] = {}
    classes, repeated, rows = set[str](), [], []
    for row, ((name, served), (_, source)) in enumerate(zip(served_rows, source_rows, strict=True)):
        classes |= {served, source}
        if name in found:
            repeated.append(name)
        elif name in file.labels:
            found[name] = served, source
            rows.append(row)
    _refuse_cut(answers, source_rows[-1][1], classes.union(log[0].get("classes", ()), file.labels.values()))
    if not found:
        raise UserError(
            f"none of the {len(file.labels):,} labels is for a sample of {answers}: their ids, such as "
            f"{listing(list(file.labels)[:3])}, must be those of its column `sample`"
        )
    spelling = {loosely(name): name for name in classes} | {name: name for name in classes}
    written = (file.labels[name] for name in found)
    truth = np.array([spelling.get(each) or spelling.setdefault(loosely(each), each) for each in written])
    if classes.isdisjoint(truth):
        raise UserError(
            f"the labels have the classes {listing(sorted(set(truth)))}, but the answers have "
            f"{listing(sorted(classes))}. Classes are matched by name: name them alike"
        )
    if marks := sorted(
        name for name in set(truth) - classes - set(log[0].get("classes", ())) if loosely(name) in _NO_CLASS
    ):
        raise UserError(
            f"labels: `{marks[0]}` is no class of the answers. If it means no label, give "
            f"`{{name: labels, path: …, unlabelled: ['{marks[0]}']}}`"
        )
    served_right, source_right = truth == np.array(list(found.values())).T
    recalls = [
        [np.mean(right[truth == each]) for each in np.unique(truth)] for right in (served_right, source_right)
    ]
    problems = {
        "labels are for samples that have no answer": [name for name in file.labels if name not in found],
        "labelled samples were answered more than once, and their first answer counts": repeated,
        "classes of the labels were never an answer, so their samples count as wrong": sorted(
            set(truth) - classes
        ),
    }
    notes = [f"{len(names):,} {what}: {listing(names, 5)}." for what, names in problems.items() if names]
    if used := max(line.get("labelled", 0) for line in log):
        notes.append(
            f"The model behind these answers has used {used:,} late labels, so they are not unsupervised."
        )
    served_recall, source_recall = (100 * float(np.mean(each)) for each in recalls)
    try:
        numbers = {name: column[rows] for name, column in _numbers(resolver, answers).items()}
    except UserError as error:
        numbers = {}
        notes.append(f"The probabilities are not scored. {error}")
    given = [each for each, _ in found.values()]
    quality = _quality(numbers, log[0].get("classes", ()), given, truth.tolist())
    if quality and "log loss" not in quality:
        notes.append("For the log loss, give `ouda adapt` the flag --probabilities.")
    comparison = Comparison().after(served_right, source_right)
    return Score(comparison, (served_recall, source_recall), quality, file.notes + notes)


def _numbers(resolver: Resolver, answers: Path) -> dict[str, np.ndarray]:
    """The other columns. A spreadsheet may have given them decimal commas."""
    reader = resolver.registry.load("dataset", resolver.registry.built_in("dataset", "table"))
    read = partial(reader, path=answers, label="prediction", header=True, unlabelled=())
    # Only the answers of `--by` have a key.
    texts = read().adopt({"ignore": ["source_prediction", "key"]}).get("ignore", ())
    read = partial(read, ignore=texts)
    try:
        samples = read().read()
    except UserError as error:
        try:
            samples = read(decimal_comma=True).read()
        except UserError:
            raise error from None
    return dict(zip(samples.columns, samples.inputs.T, strict=True))


def _quality(
    numbers: dict[str, np.ndarray], classes: Sequence[str], served: list[str], truth: list[str]
) -> dict[str, float]:
    """`classes` are the model's, if the job's log is at hand."""
    numbers = {name if name.startswith("p(") else name.casefold(): each for name, each in numbers.items()}
    if "confidence" not in numbers or not 0 <= (sure := numbers["confidence"]).min() <= sure.max() <= 1:
        return {}
    columns = {name[2:-1]: each for name, each in numbers.items() if name.startswith("p(")}
    if not columns and len(classes) == 2:
        columns = {name: np.where(np.equal(served, name), sure, 1 - sure) for name in classes}
    if not columns:
        return {"calibration error": 100 * np.abs(gaps(sure, np.equal(served, truth))).sum() / len(sure)}
    # A class that the model lacks had no probability at all.
    columns |= dict.fromkeys(sorted(set(truth) - columns.keys()), np.zeros_like(sure))
    position = {name: place for place, name in enumerate(columns)}
    quality = Quality.of(np.stack(list(columns.values()), 1), np.array([position[each] for each in truth]))
    found = {"log loss": quality.log_loss, "calibration error": quality.calibration_error}
    return found if quality.auc is None else found | {"AUC": quality.auc}


def _column(resolver: Resolver, answers: Path, name: str) -> list[tuple[str, str]]:
    """Each row's sample and class. A spreadsheet may have saved the file again, as it does one of labels."""
    reader = resolver.registry.load("dataset", resolver.registry.built_in("dataset", "labels"))
    try:
        samples = reader(path=answers, id="sample", label=name, header=True, unlabelled=()).read()
    except UserError as error:
        raise UserError(f"{error}\nGive first the CSV that `ouda adapt` wrote, then the labels.") from error
    if samples.labels is None or samples.labels.min() < 0:
        raise UserError(" ".join([f"{answers} lacks answers in its column `{name}`.", *samples.notes]))
    return list(labelled(samples))


def _row_count(answers: Path, names: list[str]) -> int:
    """Labels without ids can be matched only with answers that are named by their rows."""
    if set(names) != set(map(str, range(len(set(names))))):
        raise UserError(
            f"labels: they have no ids, and the samples of {answers}, such as {listing(names[:3])}, are not "
            "simply its rows from 0. Give the labels their ids in a column `sample`"
        )
    return len(set(names))


def _refuse_cut(answers: Path, last: str, classes: set[str]) -> None:
    with answers.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        ends_in_row = file.read() not in b"\r\n"
    if ends_in_row and any(name != last and name.startswith(last) for name in classes):
        raise UserError(
            f"{answers} may be cut short: it ends in `{last}`, with no line end. Remove that row, or end it"
        )


def _log(answers: Path) -> list[dict[str, Any]]:
    """The lines of the job's health log. The answers may have been moved away from it."""
    with suppress(OSError, ValueError), JobFolder(folder_beside(answers)).health.open("rb") as lines:
        return [{key: line[key] for key in _LOGGED if key in line} for line in map(json.loads, lines)] or [{}]
    return [{}]
