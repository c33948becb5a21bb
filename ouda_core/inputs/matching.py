"""Check what a dataset read, and make a target fit the source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from statistics import median_low
from typing import Literal

import numpy as np

from ouda_core.inputs.arrays import picture_notes, settle
from ouda_core.inputs.classes import are_parts, listing, lookalikes, match_classes
from ouda_core.inputs.images import band_of, read_image
from ouda_core.inputs.wild import wild_notes
from ouda_core.interfaces.dataset import InputSpec, Samples
from ouda_core.support.errors import UserError

_PROBED_IMAGES = 9
# Up to so many numbers may be grades or stages.
_FEW_CLASSES = 20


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
    if isinstance(inputs, np.ndarray) and inputs.ndim == 2 and inputs.dtype != object:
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
        return InputSpec(
            kind=_kind(samples), shape=inputs.shape[1:], columns=columns, pixel_range=samples.pixel_range
        )
    rows = np.linspace(0, len(inputs) - 1, min(len(inputs), _PROBED_IMAGES)).astype(int).tolist()
    shapes = (read_image(inputs[row], scaled=False).shape for row in rows)
    heights, widths, channels = zip(*shapes, strict=True)
    shape = (max(channels), median_low(heights), median_low(widths))
    return InputSpec(kind="images", shape=shape, pixel_range=samples.pixel_range)


def with_measured_range(source: Samples, spec: InputSpec) -> tuple[Samples, InputSpec]:
    """For a model that is yet to be trained, on image files of more than eight bits."""
    if spec.pixel_range or isinstance(source.inputs, np.ndarray):
        return source, spec
    if not ((band := band_of(source.inputs, "source")) and (found := band.pixel_range())):
        return source, spec
    note = (
        f"The pixels run from {band.low:g} to {band.high:g}. The model reads {found[0]:g} as black and "
        f"{found[1]:g} as white (`pixel_range` changes that)."
    )
    return replace(source, notes=(*source.notes, note)), spec.model_copy(update={"pixel_range": found})


def require_scale(samples: Samples, spec: InputSpec, what: str) -> None:
    """Image files are read on the model's scale, so that must suit them."""
    if isinstance(samples.inputs, np.ndarray):
        return
    if samples.pixel_range not in (None, spec.pixel_range):
        raise UserError(
            f"{what}: a model reads all image files on one scale, and this one's `pixel_range` is "
            f"{spec.pixel_range or 'not set'}. Give it once, to the source or to your `preprocessing`."
        )
    if band := band_of(samples.inputs, what):
        band.require_contrast(spec.pixel_range, what)


def require_classes(source: Samples) -> None:
    """Refuse labels that measure something: each of their values would become a class."""
    try:
        values = np.array([float(name.replace(",", ".")) for name in source.classes])
    except ValueError:
        return
    if source.labels is None or not isinstance(source.inputs, np.ndarray) or not np.isfinite(values).all():
        return
    many, rare = len(values) > _FEW_CLASSES, np.median(np.bincount(source.labels)) <= 2
    numbered = np.ptp(values) < len(values)
    if (many or rare) if (values % 1).any() else (many and rare and not numbered):
        raise UserError(
            f"source: its labels look like measurements: {len(values):,} different numbers from "
            f"{values.min():g} to {values.max():g}, in {len(source):,} samples. ouda classifies, and does no "
            "regression. Put the values into bins or, if they are classes, give them names."
        )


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
    require_scale(samples, spec, what)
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
        first = [f"{value:g}" if isinstance(value, Real) else value for value in vectors[0].tolist()]
        if samples.columns is None and first == list(spec.columns or ()):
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
        keys=samples.keys and [samples.keys[row] for row in kept],
        notes=tuple(notes),
    )
