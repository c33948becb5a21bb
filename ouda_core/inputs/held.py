"""A labelled source in memory: `(X, y)`, a torch `Dataset`, or batches such as a `DataLoader`'s."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch.utils.data
from PIL import Image
from torch import Tensor

from ouda_core.inputs.classes import distinct
from ouda_core.inputs.frames import column_names, is_frame, is_sparse, numbers_in, of_records, with_columns
from ouda_core.inputs.images import band_of, picture_of
from ouda_core.inputs.levels import UNIT, raw_batch
from ouda_core.interfaces.dataset import Dataset, Samples
from ouda_core.support.errors import UserError

Pair = tuple[Any, list[Any]]
"""A batch, and its labels as plain values. None is a missing one."""

_LABEL_KEYS = ("labels", "label")
_SAMPLES, _ROWS = 32, 1024
_FORMS = "give `(X, y)`, a torch `Dataset` or a `DataLoader`"


def holds_data(value: Any) -> bool:
    """Whether this is data, and not what a config says to name some."""
    if isinstance(value, list):
        return not all(isinstance(each, str | Path | Mapping) for each in value)
    return isinstance(value, Iterable | torch.utils.data.Dataset) and not isinstance(value, str | Mapping)


def class_names_of(source: Any) -> tuple[str, ...]:
    """The `classes` of a data set such as `ImageFolder`, which may lie inside loaders, subsets and joins."""
    if isinstance(names := getattr(source, "classes", None), list | tuple | np.ndarray):
        return distinct(list(map(str, names)))
    if isinstance(source, torch.utils.data.ConcatDataset):
        found = set(map(class_names_of, source.datasets)) - {()}
        if len(found) > 1:
            raise UserError(
                "source: its data sets have different `classes`, so their labels mean different things"
            )
        return found.pop() if found else ()
    inner = getattr(source, "dataset", None)
    return () if inner is None or inner is source or is_frame(source) else class_names_of(inner)


def pairs(source: Any) -> Iterator[Pair]:
    """The source in batches, none of them empty."""
    empty = True
    for inputs, labels in _batches(source):
        if labels:
            empty = False
            yield inputs, labels
    if empty:
        raise UserError("source: it gave no batch")


def _batches(source: Any) -> Iterator[Pair]:
    if _is_pair(source):
        return _cut(source[0], plain_labels(source[1]))
    if isinstance(source, Mapping):
        return _cut(*_labelled(source))
    if isinstance(source, str | Path | Tensor | np.ndarray) or is_frame(source) or is_sparse(source):
        raise UserError(f"source: it needs its labels, and must be in memory: {_FORMS}")
    if hasattr(source, "__getitem__") and hasattr(source, "__len__") and not hasattr(source, "__iter__"):
        return _gathered(source[row] for row in range(len(source)))
    if not isinstance(source, Iterable):
        raise UserError(f"source: it is a {type(source).__name__}: {_FORMS}")
    return _gathered(source)


def _is_pair(source: Any) -> bool:
    """Two batches in a list look like a pair, but the second of them is no row of labels."""
    if not isinstance(source, tuple | list) or len(source) != 2:
        return False
    labels = source[1]
    if isinstance(labels, tuple | list):
        return all(map(_is_single, labels)) and not (isinstance(source[0], tuple) and len(labels) == 2)
    return hasattr(labels, "shape") or isinstance(labels, range)


def _is_single(label: Any) -> bool:
    return label is None or np.isscalar(label) or getattr(label, "ndim", None) == 0


def _gathered(items: Iterable[Any]) -> Iterator[Pair]:
    """Batches pass as they are, and single samples are gathered into lists."""
    split = map(_split, items)
    for inputs, labels in split:
        if _is_single(labels):
            samples, each = zip((inputs, labels), *islice(split, _SAMPLES - 1), strict=True)
            yield list(samples), plain_labels(each)
        else:
            yield inputs, plain_labels(labels)


def _split(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        for key in _LABEL_KEYS:
            if key in item:
                return {name: value for name, value in item.items() if name != key}, item[key]
    elif isinstance(item, tuple | list) and len(item) >= 2:
        return item[0], item[1]
    raise UserError("source: each batch must be a pair of inputs and labels, or a dict with `labels`")


def _labelled(batch: Mapping[str, Any]) -> Pair:
    inputs, labels = _split(batch)
    return inputs, plain_labels(labels)


def plain_labels(labels: Any, what: str = "source") -> list[Any]:
    if isinstance(labels, Tensor):
        labels = labels.detach().cpu().tolist()
    elif hasattr(labels, "isna"):
        labels = labels.astype(object).where(labels.notna(), None)
    values = np.asarray(labels.to_numpy() if hasattr(labels, "to_numpy") else labels, object)
    if values.ndim == 0 or values.size != len(values):
        raise UserError(f"{what}: each sample needs one label, but the labels have the shape {values.shape}")
    plain = (each.item() if hasattr(each, "item") else each for each in values.reshape(-1))
    return [None if each != each else each for each in plain]


def _cut(inputs: Any, labels: list[Any]) -> Iterator[Pair]:
    inputs = inputs.tocsr() if is_sparse(inputs) else inputs  # Not every format can be cut.
    one = next(iter(inputs.values()), None) if isinstance(inputs, Mapping) else inputs
    shape = tuple(getattr(one, "shape", ())) or ((len(one),) if isinstance(one, Sequence) else ())
    if shape[:1] != (len(labels),):
        found = f"{shape[0]} samples" if shape else f"a {type(one).__name__}"
        raise UserError(f"source: each sample needs one label, but it has {found} and {len(labels)} labels")
    size = _ROWS if len(shape) == 2 and one is inputs and not isinstance(one, Tensor) else _SAMPLES
    for start in range(0, len(labels), size):
        yield rows_of(inputs, slice(start, start + size)), labels[start : start + size]


def count_of(inputs: Any) -> int:
    """How many samples a batch has; 0 for what is no batch."""
    one = next(iter(inputs.values()), None) if isinstance(inputs, Mapping) else inputs
    if isinstance(one, Sequence) and not isinstance(one, str):
        return len(one)
    return next(iter(getattr(one, "shape", ())), 0)


def rows_of(inputs: Any, rows: slice | np.ndarray) -> Any:
    if isinstance(inputs, Mapping):
        return {name: rows_of(each, rows) for name, each in inputs.items()}
    if isinstance(inputs, Sequence) and not isinstance(rows, slice):
        return [inputs[row] for row in rows]
    return getattr(inputs, "iloc", inputs)[rows]


class Held(Dataset):
    """The whole of such a source, as `fit` takes it."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        self.as_is = False
        self._batches = [(source[0], plain_labels(source[1]))] if _is_pair(source) else list(pairs(source))
        self._names = class_names_of(source)

    def read(self) -> Samples:
        first = self._batches[0][0]
        if isinstance(first, list | tuple) and first and isinstance(first[0], Mapping):
            first = of_records(first[:1], list(first[0]))
        columns = column_names(first) if is_frame(first) else None
        inputs = _joined([_samples(each, columns) for each, _ in self._batches])
        pixel_range = None
        if isinstance(inputs, np.ndarray) and inputs.ndim > 2 and not self.as_is:
            inputs = _raw(inputs)
            pixel_range = None if inputs.dtype == np.uint8 else UNIT
            opened = [each for batch, _ in self._batches if isinstance(batch, list | tuple) for each in batch]
            if band := band_of([each for each in opened if isinstance(each, Image.Image)], "source"):
                band.require_contrast(None, "source, which may also be given as files")
        written = [label for _, labels in self._batches for label in labels]
        found = set(written) - {None}
        if self._names and found <= set(range(len(self._names))):
            names = dict(enumerate(self._names))
        else:
            order = sorted(found, key=lambda each: (isinstance(each, str), each))
            names = {
                each: str(int(each) if isinstance(each, float) and each % 1 == 0 else each) for each in order
            }
        position = {label: number for number, label in enumerate(names)}
        return Samples(
            inputs=inputs,
            labels=np.array([position.get(label, -1) for label in written], np.int64),
            classes=list(names.values()),
            columns=columns,
            notes=[f"Row {written.index(None)} (counting from 0) has none."] if None in written else [],
            as_is=self.as_is and isinstance(inputs, np.ndarray),
            pixel_range=pixel_range,
        )


def _samples(batch: Any, columns: Sequence[str] | None) -> np.ndarray | list[Path]:
    if is_frame(batch := of_records(batch, columns)):
        return numbers_in(with_columns(batch, columns, "source"), "source")
    if isinstance(batch, tuple | list) and batch and all(isinstance(each, str | Path) for each in batch):
        return [Path(each).expanduser() for each in batch]
    try:
        return np.stack(list(map(_array, batch))) if isinstance(batch, tuple | list) else _array(batch)
    except ValueError as error:
        raise UserError(
            "source: its samples must be numbers of one shape. Resize pictures, or give their paths"
        ) from error


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    if isinstance(values, Image.Image):
        return picture_of(values)
    return values.toarray() if is_sparse(values) else np.asarray(values)


def _joined(parts: list[Any]) -> np.ndarray | list[Path]:
    if all(isinstance(part, list) for part in parts):
        return [file for part in parts for file in part]
    if len({np.shape(part)[1:] for part in parts}) > 1:
        raise UserError("source: its batches must all hold inputs of one shape")
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _raw(images: np.ndarray) -> np.ndarray:
    """The stream's batches are held to the same, so nothing is rescaled by a guess."""
    if (
        images.dtype == np.uint8
        or images.dtype.kind not in "iuf"
        or not images.size
        or np.isnan(images.min())
    ):
        return images
    try:
        return raw_batch(images, UNIT)
    except UserError as error:
        cause = str(error).replace("the batch is", "these are")
        raise UserError(f"source: {cause}. Signals need a network of your own.") from None
