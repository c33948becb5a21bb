"""Vectors or images in NumPy's and MATLAB's files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.array_files import (
    ARRAY_SUFFIXES,
    LABEL_KEYS,
    one_per_sample,
    open_arrays,
    texts,
)
from ouda_plugins.datasets.reading.label_file import LabelFileOptions, array_labels, read_labels
from ouda_plugins.datasets.reading.labels import class_names, numbered
from ouda_plugins.datasets.reading.names import class_name, listing, natural
from ouda_plugins.datasets.reading.pixel_range import PixelRange, rescaled

_KEYS = ("x", "y", "classes", "files")
_REMEMBERED = {"flatten", "unlabelled", "first_label"}


class Arrays(Dataset):
    """Reads a .npz or .mat with `x` and optionally `y`, `classes` and `files`, or memory-maps a bare .npy."""

    class Options(LabelFileOptions):
        path: Path
        """The .npz, .npy or .mat file."""
        x: str | None = None
        """The name of the samples' array, if it is not `x` or a MATLAB file's only matrix."""
        y: str | None = None
        """The name of the labels' array, if it is not `y` or, in a MATLAB file, `labels` or its like."""
        first_label: Literal[0, 1] | None = None
        """The label of the first name in `classes`. Needed only if `y` has neither 0 nor the last label."""
        flatten: bool = False
        """Read each sample as one vector, whatever its shape."""
        pixel_range: PixelRange | None = None
        """The values of black and white in images. By default the source's, or a usual range that fits."""
        source_range: PixelRange | None = None
        """Those of the model's source. Set for you."""
        as_is: bool = False
        """Keep the array's layout and scale. Set for you where the model takes signals or volumes."""

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in ARRAY_SUFFIXES

    def adopt(self, remembered: Mapping[str, Any]) -> Mapping[str, Any]:
        return {key: value for key, value in remembered.items() if key in _REMEMBERED}

    def read(self) -> Samples:
        path = self.options.path
        notes: list[str] = []
        with open_arrays(path) as stored:
            keys = self._keys(stored, notes)
            arrays = {key: np.asanyarray(stored[name]) for key, name in keys.items()}
        x, pixel_range = self._inputs(arrays, notes), None
        if x.ndim in (3, 4) and x.size and x.dtype.kind in "biuf" and not self.options.as_is:
            x, pixel_range, changes = rescaled(x, self.options.pixel_range, self.options.source_range, path)
            notes += changes
        written = None
        if self.options.labels is not None:
            written = read_labels(self.options.labels, len(x))
        elif "y" in keys:
            written = array_labels(arrays["y"], len(x), f"{path}: `{keys['y']}`")
        names = written and class_names(written.texts, self.options.unlabelled, written.where, notes)
        remembered = self.options.model_dump(mode="json", include=_REMEMBERED, exclude_defaults=True)
        as_text = "y" in arrays and arrays["y"].dtype.kind in "SU"
        if names and "classes" in arrays and not as_text and all(map(_is_whole, set(names) - {""})):
            numbers = sorted({int(name) for name in set(names) - {""}})
            name_of = self._names_of_numbers(numbers, list(map(class_name, texts(arrays["classes"]))), notes)
            if list(name_of) in (list(range(first, first + len(name_of))) for first in (0, 1)):
                remembered["first_label"] = min(name_of)
            names = [name and name_of[int(name)] for name in names]
        labels, classes = numbered(names) if names else (None, [])
        files = (
            texts(one_per_sample(arrays["files"], len(x), f"{path}: `files`")) if "files" in keys else None
        )
        return Samples(
            inputs=x,
            labels=labels,
            classes=classes,
            names=files,
            notes=notes,
            remembered=remembered,
            as_is=self.options.as_is,
            pixel_range=pixel_range,
        )

    @property
    def _from_matlab(self) -> bool:
        return self.options.path.suffix.lower() == ".mat"

    def _keys(self, stored: Mapping[str, np.ndarray], notes: list[str]) -> dict[str, str]:
        """What the file calls each of `_KEYS` that it has."""
        path, names = self.options.path, sorted(stored, key=natural)
        keys = {name.lower(): name for name in names if name.lower() in _KEYS}  # `X` is as common as `x`.
        if self._from_matlab:
            matrices = [name for name in names if sum(side > 1 for side in stored[name].shape) > 1]
            labels = [name for name in names if name.lower() in LABEL_KEYS]
            found = {"x": [name for name in matrices if name not in labels], "y": labels}
            keys = {key: each[0] for key, each in found.items() if len(each) == 1} | keys
        for key, name in (("x", self.options.x), ("y", self.options.y)):
            if name is not None:
                keys[key] = name
            if keys.get(key, "x") not in names and (key == "x" or name is not None):
                raise UserError(
                    f"{path} has no array `{name or key}`; it has {listing(names) or 'none'}. "
                    "Say which to read: `{name: arrays, path: …, x: SAMPLES, y: LABELS}`."
                )
        if "y" not in keys and self.options.labels is None:
            if others := [name for name in names if name not in keys.values()]:
                notes.append(f"Read no labels. If they are in {listing(others)}, give that name as `y`.")
            elif (beside := path.with_name("labels.npy")).is_file():
                notes.append(f"Read no labels. If they are in {beside}, give that file as `labels`.")
        return keys

    def _inputs(self, arrays: dict[str, np.ndarray], notes: list[str]) -> np.ndarray:
        x, path = arrays["x"], self.options.path
        if x.ndim < 2:
            raise UserError(f"{path}: the samples have the shape {x.shape}. Give one row for each sample.")
        if self._from_matlab and "y" in arrays and len(x) != arrays["y"].size == x.shape[-1]:
            notes.append(f"Took the last axis of the shape {x.shape} to count the samples.")
            x = np.moveaxis(x, -1, 0)
        if self.options.as_is:
            return x
        # Pooled features are often saved as N × 1 × 1 × D.
        if x.size and (self.options.flatten or (self._from_matlab and x[0].size in x.shape[1:])):
            return x.reshape(len(x), -1)
        return x

    def _names_of_numbers(self, used: list[int], classes: list[str], notes: list[str]) -> dict[int, str]:
        path = self.options.path
        if len(set(classes)) < len(classes):
            repeated = sorted({name for name in classes if classes.count(name) > 1})
            raise UserError(f"{path}: `classes` names {listing(repeated)} more than once.")
        fitting = [first for first in (0, 1) if used[0] >= first and used[-1] < first + len(classes)]
        if len(fitting) == 2:
            if self.options.first_label is None:
                raise UserError(
                    f"{path}: no label is 0 or {len(classes)}, so 1 may be `{classes[0]}` or `{classes[1]}`. "
                    "Say where `y` starts to count: `{name: arrays, path: …, first_label: 0}`."
                )
            fitting = [self.options.first_label]
        if fitting:
            notes += [f"`y` counts from 1, so 1 is `{classes[0]}`."] * fitting[0]
            return dict(enumerate(classes, start=fitting[0]))
        if len(used) == len(classes):
            notes.append(f"Gave the {len(used)} values of `y`, in rising order, the names in `classes`.")
            return dict(zip(used, classes, strict=True))
        raise UserError(
            f"{path}: `y` runs from {used[0]} to {used[-1]}, but `classes` has {len(classes)} names. "
            "Make each label a position in `classes`."
        )


def _is_whole(name: str) -> bool:
    return name.removeprefix("-").isdecimal()
