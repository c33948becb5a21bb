"""`ouda score`: the answers of a job, as they were served, against labels that came later."""

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ouda_core.deploy.late_labels import LabelFile
from ouda_core.inputs.classes import listing, loosely
from ouda_core.jobs.folder import JobFolder, folder_beside
from ouda_core.monitoring.pending import id_text
from ouda_core.monitoring.verdict import Comparison
from ouda_core.support.errors import UserError
from ouda_core.support.spreadsheet import from_text

_NEEDED = ("sample", "prediction", "source_prediction")


@dataclass(frozen=True)
class Score:
    comparison: Comparison
    balanced: tuple[float, float]
    """The mean recall of the classes: as served, and of the source model."""
    notes: list[str]


def score(answers: Path, file: LabelFile) -> Score:
    if not file.labels:
        raise UserError(" ".join(["labels:", *file.notes]))
    found: dict[str, tuple[str, str]] = {}
    classes, repeated = set[str](), []
    for name, served, source in _rows(answers):
        classes |= {served, source}
        name = id_text(name)
        if name in found:
            repeated.append(name)
        elif name in file.labels:
            found[name] = served, source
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
    if used := _labels_used(answers):
        notes.append(
            f"The model behind these answers has used {used:,} late labels, so they are not unsupervised."
        )
    served_recall, source_recall = (100 * float(np.mean(each)) for each in recalls)
    return Score(
        Comparison().after(served_right, source_right), (served_recall, source_recall), file.notes + notes
    )


def _rows(answers: Path) -> Iterator[tuple[str, ...]]:
    try:
        with answers.open(encoding="utf-8-sig", newline="") as text:
            first = text.readline()
            text.seek(0)
            # A spreadsheet may have saved it again, with its own separator.
            reader = csv.DictReader(text, delimiter=max(",;\t", key=first.count), strict=True)
            reader.fieldnames = [name.strip().casefold() for name in reader.fieldnames or ()]
            if missing := [name for name in _NEEDED if name not in reader.fieldnames]:
                raise UserError(
                    f"{answers} has no column `{missing[0]}` in its first line: give first the CSV that "
                    "`ouda adapt` wrote, and then the labels"
                )
            for row in reader:
                cells = tuple(from_text((row[name] or "").strip()) for name in _NEEDED)
                if all(cells):
                    yield cells
                elif any(cells):
                    raise UserError(
                        f"{answers}, line {reader.line_num}: the row lacks its sample or an answer"
                    )
    except OSError as error:
        raise UserError(f"{answers} cannot be read: {error.strerror}") from error
    except UnicodeError:
        raise UserError(f"{answers} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8)") from None
    except csv.Error as error:
        raise UserError(f"{answers}, line {reader.line_num}: {error}") from error


def _labels_used(answers: Path) -> int:
    with (
        suppress(OSError, ValueError, KeyError, IndexError),
        JobFolder(folder_beside(answers)).health.open("rb") as lines,
    ):
        return max(json.loads(line).get("labelled", 0) for line in lines)
    return 0
