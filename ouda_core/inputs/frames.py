"""The frames of pandas and polars. Neither library is imported for data that is not its own."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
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
    return tuple(map(str, frame.columns))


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
    """A copy with new values in these columns. A null of polars stays one."""
    if is_of("pandas", frame):
        copy, own = frame.copy(), dict(zip(column_names(frame), frame.columns, strict=True))
        for name, values in columns.items():
            copy[own[name]] = values
        return copy
    import polars as pl

    return frame.with_columns(
        pl.when(pl.col(name).is_not_null()).then(pl.Series(values)).alias(name)
        for name, values in columns.items()
    )


def framed(array: np.ndarray, names: Sequence[str], *, polars: bool) -> Any:
    """For a model that picks its columns by name."""
    if not polars and find_spec("pandas"):
        import pandas as pd

        return pd.DataFrame(array, columns=list(names)).infer_objects()
    import polars as pl

    return pl.DataFrame(dict(zip(names, array.T.tolist(), strict=True)), strict=False)
