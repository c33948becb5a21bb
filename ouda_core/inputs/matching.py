"""Check what a dataset read, and make a target fit the source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import Literal

import numpy as np

from ouda_core.inputs.arrays import picture_notes, settle
from ouda_core.inputs.classes import are_parts, listing, lookalikes, match_classes
from ouda_core.inputs.images import read_image
from ouda_core.inputs.wild import wild_notes
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.support.errors import UserError

_PROBED_IMAGES = 9


def checked(samples: Samples, what: str) -> Samples:
    """Refuse samples that contradict themselves; settle the layout of arrays and the type of labels."""
    inputs = samples.inputs
    if isinstance(inputs, np.ndarray):
        inputs = settle(inputs, what, as_is=samples.as_is)
    if len(inputs) == 0:
        raise UserError(f"{what} holds no samples.")
    if samples.names is not None and len(samples.names) != len(inputs):
        raise UserError(f"{what} has {len(inputs)} samples but {len(samples.names)} names.")
    if samples.columns is not None:
        if not isinstance(inputs, np.ndarray) or inputs.shape[1:] != (len(samples.columns),):
            raise UserError(f"{what} names {len(samples.columns)} columns, but its samples are not so wide.")
        _refuse_repeats(samples.columns, "column", what)
    _refuse_repeats(samples.classes, "class", what)
    notes = tuple(samples.notes)
    if alike := lookalikes(samples.classes):
        notes += (f"These are separate classes, although their names are nearly alike: {listing(alike)}.",)
    if isinstance(inputs, np.ndarray) and inputs.ndim == 2:
        notes += tuple(wild_notes(inputs, samples.names, samples.columns))
    elif isinstance(inputs, np.ndarray) and not samples.as_is:
        notes += tuple(picture_notes(inputs))
    return replace(samples, inputs=inputs, labels=_checked_labels(samples, what), notes=notes)


def lack_of_labels(source: Samples) -> str | None:
    """Why checked samples cannot be a source. The reader's notes say where a label is missing."""
    if source.labels is not None and source.labels.min() >= 0:
        return None
    lack = "no labels" if source.labels is None else "samples without labels"
    return " ".join([f"has {lack}, and the source model is trained on them.", *source.notes])


def describe(samples: Samples) -> InputSpec:
    """What checked samples look like. Files are judged by a few, spread over the set."""
    inputs = samples.inputs
    if isinstance(inputs, np.ndarray):
        columns = None if samples.columns is None else tuple(samples.columns)
        return InputSpec(kind=_kind(samples), shape=inputs.shape[1:], columns=columns)
    rows = np.linspace(0, len(inputs) - 1, min(len(inputs), _PROBED_IMAGES)).astype(int).tolist()
    heights, widths, channels = zip(*(read_image(inputs[row]).shape for row in rows), strict=True)
    return InputSpec(kind="images", shape=(max(channels), median_low(heights), median_low(widths)))


def conform(
    samples: Samples, spec: InputSpec, classes: Sequence[str], what: str, *, skip_unknown: bool
) -> Samples:
    """Give checked samples the source's columns and class numbers. Images may differ in size and colour."""
    if _kind(samples) != spec.kind:
        raise UserError(f"{what} holds {_kind(samples)}, but the source holds {spec.kind}. Give {spec.kind}.")
    if spec.kind == "vectors":
        samples = _with_columns(samples, spec, what)
    elif isinstance(samples.inputs, np.ndarray) and samples.as_is:
        shape = samples.inputs.shape[1:]
        if len(shape) != len(spec.shape):
            raise UserError(f"{what} has samples of shape {shape}, but the model takes {spec.shape}.")
    return replace(_with_labels(samples, classes, what, skip_unknown), classes=classes)


def _kind(samples: Samples) -> Literal["vectors", "images"]:
    return "vectors" if isinstance(samples.inputs, np.ndarray) and samples.inputs.ndim == 2 else "images"


def _refuse_repeats(names: Sequence[str], noun: str, what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{what} has more than one {noun} named {listing(repeated)}. Name each once.")


def _checked_labels(samples: Samples, what: str) -> np.ndarray | None:
    if samples.labels is None:
        return None
    labels = np.asarray(samples.labels)
    if labels.shape != (len(samples),):
        raise UserError(f"{what} has {len(samples)} samples but labels of shape {labels.shape}.")
    if labels.dtype.kind not in "iu" or labels.min() < -1 or labels.max() >= len(samples.classes):
        raise UserError(f"{what}: each label must be a position among its {len(samples.classes)} classes.")
    return labels.astype(np.int64) if labels.max() >= 0 else None


def _with_columns(samples: Samples, spec: InputSpec, what: str) -> Samples:
    vectors = np.asanyarray(samples.inputs)
    if spec.columns is None or samples.columns is None:
        if vectors.shape[1:] != spec.shape:
            raise UserError(
                f"{what} has {vectors.shape[1]} values per sample, but the source has {spec.shape[0]}. "
                "Make both with the same features."
            )
        if spec.columns is None and samples.columns is None:
            return samples
        if samples.columns is None and [f"{value:g}" for value in vectors[0]] == list(spec.columns or ()):
            raise UserError(f"{what} starts with the source's column names: give the table `header: true`.")
        note = "Only one of source and target names its columns, so they are matched by position."
        return replace(samples, notes=(*samples.notes, note))
    if tuple(samples.columns) == spec.columns:
        return samples
    columns = respelt(samples.columns, spec.columns)
    position = {name: number for number, name in enumerate(columns)}
    wanted = set(spec.columns)
    extra = [name for name in columns if name not in wanted]
    if missing := [name for name in spec.columns if name not in position]:
        instead = f" It has {listing(extra)}, which the source lacks." if extra else ""
        raise UserError(f"{what} lacks the source's columns {listing(missing)}.{instead} Add or rename them.")
    notes = [f"Left out the columns that the source lacks: {listing(extra)}."] if extra else []
    if loose := [f"{old} → {new}" for old, new in zip(samples.columns, columns, strict=True) if old != new]:
        notes.append(f"Matched columns that the source spells differently: {listing(loose)}.")
    vectors = vectors[:, [position[name] for name in spec.columns]]
    return replace(samples, inputs=vectors, columns=spec.columns, notes=(*samples.notes, *notes))


def respelt(columns: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Give columns the source's letter case, where that leaves no doubt."""
    here, there = (Counter(map(str.casefold, names)) for names in (columns, wanted))
    spelling = {
        name.casefold(): name for name in wanted if here[name.casefold()] == there[name.casefold()] == 1
    }
    return [spelling.get(name.casefold(), name) for name in columns]


def _labelled_by_folder(samples: Samples) -> bool:
    if isinstance(samples.inputs, np.ndarray) or samples.labels is None:
        return False
    pairs = zip(samples.inputs, samples.labels, strict=True)
    return all(samples.classes[label] in Path(file).parent.parts for file, label in pairs)


def _with_labels(samples: Samples, classes: Sequence[str], what: str, skip_unknown: bool) -> Samples:
    if samples.labels is None:
        return samples
    present = [samples.classes[label] for label in np.unique(samples.labels) if label >= 0]
    if are_parts(present, classes, skip_unknown=skip_unknown) and _labelled_by_folder(samples):
        note = (
            f"None of the folders {listing(present)} is among the source's classes, {listing(classes)}, "
            "so the images are read without labels."
        )
        return replace(samples, labels=None, notes=(*samples.notes, note))
    matches = match_classes(present, classes, what, skip_unknown=skip_unknown)
    position = {name: number for number, name in enumerate(classes)}
    renumbered = [position[matches[name]] if name in matches else -1 for name in samples.classes]
    labels = np.array([*renumbered, -1], dtype=np.int64)[samples.labels]
    notes = list(samples.notes)
    if loose := [f"{name} → {match}" for name, match in matches.items() if name != match]:
        notes.append(f"Matched classes that the source spells differently: {listing(loose)}.")
    if len(matches) == len(present):
        return replace(samples, labels=labels, notes=tuple(notes))

    kept = np.flatnonzero((labels >= 0) | (samples.labels < 0)).tolist()
    unknown = listing([name for name in present if name not in matches])
    notes.append(f"Skipped {len(labels) - len(kept)} of {len(labels)} samples: the source lacks {unknown}.")
    inputs = samples.inputs
    return replace(
        samples,
        inputs=inputs[kept] if isinstance(inputs, np.ndarray) else [inputs[row] for row in kept],
        labels=labels[kept],
        names=[str(row) if samples.names is None else samples.names[row] for row in kept],
        notes=tuple(notes),
    )
