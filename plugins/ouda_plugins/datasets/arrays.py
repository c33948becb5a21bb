"""Vectors or images in NumPy's files."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np
from pydantic import field_validator

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.names import class_name, listing, natural, numbered
from ouda_plugins.datasets.reading.pixel_range import rescaled

MAX_UNPACKED_BYTES = 16 << 30
_KEYS = ("x", "y", "classes", "files")


class Arrays(Dataset):
    """Reads a .npz with `x` and optionally `y`, `classes` and `files`, or memory-maps a bare .npy."""

    class Options(Dataset.Options):
        path: Path
        """The .npz or .npy file."""
        pixel_range: tuple[float, float] | None = None
        """The values of black and white in images. By default 0–1, −1–1, 0–255 or 0–65535, as they fit."""

        @field_validator("pixel_range")
        @classmethod
        def _rises(cls, values: tuple[float, float] | None) -> tuple[float, float] | None:
            if values and values[0] >= values[1]:
                raise ValueError("black must be less than white")
            return values

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in (".npz", ".npy")

    def read(self) -> Samples:
        path = self.options.path
        arrays, notes = _load(path)
        x = arrays["x"]
        if x.ndim < 2:
            raise UserError(f"{path}: the samples have the shape {x.shape}. Give one row for each sample.")
        if x.ndim in (3, 4) and x.size and x.dtype.kind in "biuf":
            x, changes = rescaled(x, self.options.pixel_range, path)
            notes += changes
        labels, names = None, None
        classes: list[str] = []
        if "y" in arrays:
            labels, classes = numbered(_class_of_each(arrays, path, notes))
        if "files" in arrays:
            names = _texts(_one_per_sample(arrays["files"], "files", len(x), path))
        return Samples(inputs=x, labels=labels, classes=classes, names=names, notes=notes)


def _load(path: Path) -> tuple[dict[str, np.ndarray], list[str]]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"x": loaded}, []
        with loaded:
            return _unpack(loaded, path)
    except UserError:
        raise
    except MemoryError:
        raise UserError(f"{path} does not fit in memory. A bare .npy is read piece by piece.") from None
    except (OSError, ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise UserError(
                f"{path} holds pickled objects, which are never loaded, or is not a NumPy file. Save arrays "
                "of numbers or text, such as `y.astype(str)`, with `numpy.savez`."
            ) from None
        raise UserError(f"Cannot read {path} as NumPy arrays: {error}.") from None


def _unpack(archive: np.lib.npyio.NpzFile, path: Path) -> tuple[dict[str, np.ndarray], list[str]]:
    # zipfile never unpacks more than a member declares.
    size = sum(member.file_size for member in archive.zip.infolist()) if archive.zip else 0
    if size > MAX_UNPACKED_BYTES:
        raise UserError(
            f"{path} unpacks to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES:,}. "
            "Split it, or save `x` as a bare .npy, which has no limit."
        )
    stored = {key.lower(): key for key in sorted(archive.files)}  # `X` is as common as `x`.
    if "x" not in stored:
        raise UserError(
            f"{path} has no array `x`; it has {listing(archive.files) or 'none'}. "
            "Save it with `numpy.savez(path, x=samples, y=labels)`."
        )
    others = sorted((key for key in archive.files if key.lower() not in _KEYS), key=natural)
    notes = (
        [f"Read no labels: they go in `y`, not in {listing(others)}."] if others and "y" not in stored else []
    )
    return {key: np.asarray(archive[stored[key]]) for key in _KEYS if key in stored}, notes


def _one_per_sample(values: np.ndarray, key: str, count: int, path: Path) -> np.ndarray:
    if values.shape not in ((count,), (count, 1), (1, count)):
        raise UserError(
            f"{path}: `x` has {count} samples, but `{key}` has the shape {values.shape}. "
            "Give one value for each sample."
        )
    return values.ravel()


def _texts(values: np.ndarray) -> list[str]:
    return [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        for value in values.ravel().tolist()
    ]


def _class_of_each(arrays: dict[str, np.ndarray], path: Path, notes: list[str]) -> list[str]:
    y, count = arrays["y"], len(arrays["x"])
    if y.ndim == 2 and len(y) == count and y.shape[1] > 1 and _is_one_hot(y):
        y = y.argmax(axis=1)
    y = _one_per_sample(y, "y", count, path)
    if y.dtype.kind in "SU":
        names = [class_name(text) for text in _texts(y)]
        if "" in names:
            raise UserError(f"{path}: `y` is empty in row {names.index('')}. Label every sample, or none.")
        return names
    if y.dtype.kind not in "biuf":
        raise UserError(f"{path}: `y` is of type {y.dtype}. Labels are whole numbers or text.")
    if y.dtype.kind == "f" and not (whole := np.isfinite(y) & (y == np.rint(y))).all():
        row = whole.argmin()
        raise UserError(f"{path}: `y` holds {y[row]} in row {row}. Labels are whole numbers or text.")
    numbers = [int(value) for value in y.tolist()]
    if "classes" not in arrays or not numbers:
        return [str(number) for number in numbers]
    classes = [class_name(text) for text in _texts(arrays["classes"])]
    name_of = _names_of_numbers(sorted(set(numbers)), classes, path, notes)
    return [name_of[number] for number in numbers]


def _is_one_hot(y: np.ndarray) -> bool:
    return y.dtype.kind in "biuf" and bool(np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all())


def _names_of_numbers(used: list[int], classes: list[str], path: Path, notes: list[str]) -> dict[int, str]:
    if len(set(classes)) < len(classes):
        repeated = sorted({name for name in classes if classes.count(name) > 1})
        raise UserError(f"{path}: `classes` names {listing(repeated)} more than once.")
    from_zero, from_one = used[0] >= 0 and used[-1] < len(classes), used[0] >= 1 and used[-1] <= len(classes)
    if from_zero:
        if from_one:
            notes.append(
                f"No label is 0 or {len(classes)}: took `y` to count from 0, so 1 is `{classes[1]}`."
            )
        return dict(enumerate(classes))
    if from_one:
        notes.append(f"Took `y` to count from 1, so 1 is `{classes[0]}`.")
        return dict(enumerate(classes, start=1))
    if len(used) == len(classes):
        notes.append(f"Gave the {len(used)} values of `y`, in rising order, the names in `classes`.")
        return dict(zip(used, classes, strict=True))
    raise UserError(
        f"{path}: `y` runs from {used[0]} to {used[-1]}, but `classes` has {len(classes)} names. "
        "Make each label a position in `classes`."
    )
