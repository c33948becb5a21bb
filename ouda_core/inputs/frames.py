"""The frames of pandas and polars. Neither library is imported for data that is not its own."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

from ouda_core.inputs.classes import listing
from ouda_core.inputs.matching import respelt
from ouda_core.support.errors import UserError


def is_of(library: str, data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def is_frame(data: Any) -> bool:
    return is_of("pandas", data) or is_of("polars", data)


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def column_names(frame: Any) -> tuple[str, ...]:
    return tuple(map(str, frame.columns.tolist() if is_of("pandas", frame) else frame.columns))


def with_columns(frame: Any, wanted: Sequence[str] | None, what: str, optional: Collection[str] = ()) -> Any:
    """The wanted columns, in their order and spelling. Without names on either side, position counts."""
    names = column_names(frame)
    if wanted is None or names == tuple(wanted):
        return frame
    if list(frame.columns) == list(range(len(wanted))) and set(names).isdisjoint(wanted):
        return frame.set_axis(wanted, axis=1)
    names, known = tuple(respelt(names, wanted)), set(wanted)
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name in known]:
        raise UserError(f"{what} has more than one column named {listing(repeated)}. Name each once.")
    position = {name: number for number, name in enumerate(names)}
    if missing := [name for name in wanted if name not in position and name not in optional]:
        extra = [name for name in names if name not in known]
        instead = f" It has {listing(extra)}, which the model does not know." if extra else ""
        raise UserError(f"{what} lacks the model's columns {listing(missing)}.{instead} Add or rename them.")
    present = [name for name in wanted if name in position]
    places = [position[name] for name in present]
    if is_of("pandas", frame):
        return frame.iloc[:, places].set_axis(present, axis=1)
    return frame[:, places].rename({frame.columns[position[name]]: name for name in present})


def of_records(
    batch: Any, wanted: Sequence[str] | None, *, polars: bool = False, texts: Collection[str] = ()
) -> Any:
    """Rows that name their columns, as a frame of the columns that all have. Any other batch stays."""
    if not (wanted and isinstance(batch, list | tuple) and batch):
        return batch
    records = []
    for row in batch:
        if hasattr(row, "_fields") and set(wanted) <= set(row._fields):
            row = row._asdict()
        elif hasattr(row, "iloc") and row.ndim == 1 and list(row.index) != list(range(len(row))):
            row = dict(zip(row.index, row.tolist(), strict=True))
        if not isinstance(row, Mapping):
            return batch
        records.append(row)
    shared = [name for name in records[0] if all(name in each for each in records)]
    values = np.empty((len(records), len(shared)), object)
    for place, name in enumerate(shared):
        values[:, place] = np.fromiter((each[name] for each in records), object, len(records))
    return framed(values, list(map(str, shared)), polars=polars, texts=texts)


def column(frame: Any, position: int) -> Any:
    return frame.iloc[:, position] if is_of("pandas", frame) else frame.to_series(position)


def kind_of(series: Any) -> str:
    """`number`, `boolean` or `other`. Categories are never numbers, whatever their values."""
    if hasattr(series.dtype, "is_numeric"):
        return (
            "number"
            if series.dtype.is_numeric()
            else "boolean"
            if str(series.dtype) == "Boolean"
            else "other"
        )
    return {"i": "number", "u": "number", "f": "number", "b": "boolean"}.get(series.dtype.kind, "other")


def floats_in(series: Any) -> np.ndarray:
    """As float64, with NaN for what is missing. Raises `ValueError` or `TypeError` for text."""
    if hasattr(series, "iloc"):
        return series.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(series.to_numpy(), np.float64)


def floats_at(frame: Any, positions: Sequence[int], what: str) -> np.ndarray:
    """These columns, as `floats_in` gives each."""
    numbers = np.empty((len(frame), len(positions)))
    if is_of("pandas", frame):
        # Taking its columns one by one costs more than most models' answer to a row.
        chosen = frame if positions == list(range(frame.shape[1])) else frame.take(positions, axis=1)
        with suppress(ValueError, TypeError):
            numbers[:] = chosen.to_numpy(np.float64)
            return numbers
    for number, position in enumerate(positions):
        try:
            numbers[:, number] = floats_in(column(frame, position))
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{what}: the column `{frame.columns[position]}` must hold numbers: {error}"
            ) from error
    return numbers


def numbers_in(frame: Any, what: str) -> np.ndarray:
    """For a network, which takes neither text nor gaps."""
    numbers = np.empty(frame.shape)
    for position, name in enumerate(column_names(frame) if len(frame) else ()):
        series = column(frame, position)
        if kind_of(series) == "other":
            raise UserError(
                f"{what}: the column `{name}` is of type {series.dtype}, but a network takes numbers. "
                "Drop or encode it, or wrap a pipeline that does."
            )
        numbers[:, position] = values = floats_in(series)
        if not np.isfinite(values).all():
            row = int(np.isfinite(values).argmin())
            found = "NaN or nothing" if np.isnan(values[row]) else values[row]
            raise UserError(
                f"{what}: the column `{name}` holds {found} in row {row} (counting from 0). "
                "Drop the row or fill the value in."
            )
    return numbers


def replaced(frame: Any, columns: Mapping[str, np.ndarray]) -> Any:
    """A copy with new values in these columns. Floats keep their precision, and nulls of polars stay."""
    if is_of("pandas", frame):
        copy, own = frame.copy(), dict(zip(column_names(frame), frame.columns, strict=True))
        for name, values in columns.items():
            single = frame[own[name]].dtype == np.float32 and values.dtype == np.float64
            copy[own[name]] = values.astype(np.float32) if single else values
        return copy
    import polars as pl

    return frame.with_columns(
        pl.when(pl.col(name).is_not_null())
        .then(pl.Series(values, dtype=pl.Float32 if frame.schema[name] == pl.Float32 else None))
        .alias(name)
        for name, values in columns.items()
    )


def code_types(frame: Any) -> dict[str, tuple[str, bool]]:
    """Of each pandas column of whole numbers or categories: their type, and whether it is categorical."""
    found = {}
    for name, dtype in frame.dtypes.items() if is_of("pandas", frame) else ():
        categorical = dtype.name == "category"
        values = dtype.categories.dtype if categorical else dtype
        if values.kind in "iu":
            found[str(name)] = (f"{values.kind}{values.itemsize}", categorical)
        elif categorical:
            found[str(name)] = ("f8" if values.kind == "f" else "text", True)
    return found


def retyped(frame: Any, types: Mapping[str, tuple[str, bool]]) -> Any:
    """With the `code_types` that records, arrays and files lose, wherever that changes no value."""
    if not (types and is_of("pandas", frame)):
        return frame
    import pandas as pd

    columns: dict[str, Any] = {}
    for place, (name, dtype) in enumerate(frame.dtypes.items()):
        wanted, categorical = types.get(str(name), (None, False))
        if wanted is None or dtype.name == "category" or not (categorical or dtype.kind == "f"):
            continue
        values = frame.iloc[:, place]
        known = pd.Index(values.dropna().unique()).infer_objects()
        if not len(known):
            known = pd.Index(["" if wanted == "text" else 0])  # XGBoost asks for the type of even none.
        if (known.dtype.kind in "iuf") == (wanted == "text"):
            continue
        with np.errstate(invalid="ignore"):
            exact = known if wanted == "text" else pd.Index(known.to_numpy().astype(wanted))
        if (exact == known).all() and categorical:
            columns[str(name)] = pd.Categorical(values, categories=exact.sort_values())
        elif (exact == known).all() and not values.hasnans:
            columns[str(name)] = values.to_numpy().astype(wanted)
    return replaced(frame, columns) if columns else frame


def framed(array: np.ndarray, names: Sequence[str], *, polars: bool, texts: Collection[str] = ()) -> Any:
    """For a model that picks its columns by name. Those of `texts` stay text, even if they hold only gaps."""
    if not polars and find_spec("pandas"):
        import pandas as pd

        if array.dtype == object:  # None would keep a column of numbers from being one.
            array = np.where(pd.isna(array), np.nan, array)
        frame = pd.DataFrame(array, columns=list(names)).infer_objects()
        empty = [name for at, name in enumerate(names) if name in texts and pd.isna(array[:, at]).all()]
        return frame.astype(dict.fromkeys(empty, object)) if empty else frame
    import polars as pl

    return pl.DataFrame(dict(zip(names, array.T.tolist(), strict=True)), strict=False)
