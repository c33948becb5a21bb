"""The arrays in NumPy's and MATLAB's files."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ouda_core import UserError
from ouda_plugins.datasets.reading.names import LABEL_COLUMNS, listing

ARRAY_SUFFIXES = (".npz", ".npy", ".mat")
LABEL_KEYS = ("y", *LABEL_COLUMNS, "gnd", "targets")
MAX_UNPACKED_BYTES = 16 << 30


@contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """By name. A bare .npy is memory-mapped, and its array is `x`."""
    if path.suffix.lower() == ".mat":
        yield _matlab(path)
        return
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield {"x": loaded}
            return
        with loaded:
            # zipfile never unpacks more than a member declares.
            _require_small(path, sum(member.file_size for member in loaded.zip.infolist()))
            yield loaded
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


def _require_small(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise UserError(
            f"{path} unpacks to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES:,}. "
            "Split it, or save the samples as a bare .npy, which has no limit."
        )


def _matlab(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import matlab

    try:
        with path.open("rb") as file:
            sizes = [math.prod(shape) * (1 if "8" in kind else 8) for _, shape, kind in matlab.whosmat(file)]
            _require_small(path, sum(sizes))
            loaded = matlab.loadmat(file)
    except UserError:
        raise
    except NotImplementedError:
        raise UserError(f"{path} is in MATLAB's format 7.3. Save it with `save(…, '-v7')`.") from None
    except (matlab.MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise UserError(f"Cannot read {path} as a MATLAB file: {error}.") from None
    return {name: _plain(value) for name, value in loaded.items() if not name.startswith("__")}


def _plain(value: Any) -> np.ndarray:
    if hasattr(value, "toarray"):
        return value.toarray()
    if value.dtype == object and all(np.size(cell) <= 1 for cell in value.flat):  # A cell array of names.
        return np.array([np.asarray(cell).item() if np.size(cell) else "" for cell in value.flat], dtype=str)
    return value


def load_labels(path: Path) -> np.ndarray:
    with open_arrays(path) as arrays:
        names = [name for name in arrays if len(arrays) == 1 or name.lower() in LABEL_KEYS]
        if len(names) != 1:
            raise UserError(f"{path} has the arrays {listing(list(arrays))}. Name the labels `y`.")
        return np.asarray(arrays[names[0]])


def texts(values: np.ndarray) -> list[str]:
    return [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        for value in values.ravel().tolist()
    ]


def one_per_sample(values: np.ndarray, count: int, what: str) -> np.ndarray:
    if values.shape not in ((count,), (count, 1), (1, count)):
        raise UserError(
            f"{what} has the shape {values.shape}, but there are {count:,} samples. Give one value for each."
        )
    return values.ravel()


def label_texts(y: np.ndarray, count: int, what: str) -> list[str]:
    """Each sample's label as text, and empty for NaN."""
    if y.ndim == 2 and len(y) == count and y.shape[1] > 1 and _is_one_hot(y):
        y = y.argmax(axis=1)
    y = one_per_sample(y, count, what)
    if y.dtype.kind in "SU":
        return texts(y)
    if y.dtype.kind not in "biuf":
        raise UserError(f"{what} is of type {y.dtype}. Labels are whole numbers or text.")
    if y.dtype.kind == "f" and (broken := np.isinf(y) | (np.floor(y) < y)).any():
        row = broken.argmax()
        raise UserError(f"{what} holds {y[row]} in row {row}. Labels are whole numbers or text.")
    return ["" if math.isnan(value) else str(int(value)) for value in y.tolist()]


def _is_one_hot(y: np.ndarray) -> bool:
    return y.dtype.kind in "biuf" and bool(np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all())
