"""Values in vectors that cannot be measurements, such as a sensor's fill value."""

from collections.abc import Sequence

import numpy as np

from ouda_core.inputs.arrays import release_pages

_FILLS = (-999, -999.9, -999.25, -9999, -99999, -999999, -32768, 999, 999.9, 9999, 99999, 32767, 65535)
_HUGE = 1e19  # netCDF fills with 9.97e36, and climate models with 1e20.
_FILL_SPREADS, _OTHER_SPREADS = 5, 1000
_ROWS_AT_ONCE = 1000
_FEWEST_DISTINCT = 20
_SHOWN = 5
_PIECES = 20


@np.errstate(over="ignore", invalid="ignore")  # A memory map is not yet checked for infinity.
def wild_notes(vectors: np.ndarray, names: Sequence[str] | None, columns: Sequence[str] | None) -> list[str]:
    """A note that names the first rows with a wild value, if there are any."""
    low, high, varied = _usual_range(vectors)
    spread = high - low
    count, shown = 0, list[str]()
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        values = vectors[start : start + _ROWS_AT_ONCE]
        near = (values < low - _FILL_SPREADS * spread) | (values > high + _FILL_SPREADS * spread)
        row, column = np.nonzero(near | ((values < 0) & (low >= 0)))
        found = values[row, column].astype(np.float64)
        release_pages(vectors)
        beyond = np.maximum(low[column] - found, found - high[column])
        wild = is_fill(found) | (varied[column] & (beyond > _OTHER_SPREADS * spread[column]))
        row, column, found = row[wild] + start, column[wild], found[wild]
        firsts = np.unique(row, return_index=True)[1]
        count += len(firsts)
        for each in firsts[: _SHOWN - len(shown)]:
            sample = "" if names is None else f" (`{names[row[each]]}`)"
            place = column[each] if columns is None else f"`{columns[column[each]]}`"
            shown.append(f"{found[each]:g} in row {row[each]}{sample}, column {place}")
    if not count:
        return []
    return [
        f"{count:,} of {len(vectors):,} rows hold a value far outside its column, such as a fill value: "
        f"{'; '.join(shown)}{'; …' if count > _SHOWN else ''} (counting from 0). Correct or drop those rows."
    ]


def is_fill(values: np.ndarray) -> np.ndarray:
    return (np.abs(values) > _HUGE) | np.isin(values.astype(np.float32), np.array(_FILLS, np.float32))


def _usual_range(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The middle four fifths of each column's distinct values, and whether they are many.

    A value that repeats counts once, so neither a fill value nor a sparse column's zeros set the scale.
    """
    rows = np.linspace(0, len(vectors) - 1, min(len(vectors), _ROWS_AT_ONCE)).astype(int)
    sample = np.empty((len(rows), vectors.shape[1]), np.float32)
    # In pieces, since the system maps the pages around each row too.
    for piece in np.array_split(np.arange(len(rows)), _PIECES):
        sample[piece] = vectors[rows[piece]]
        release_pages(vectors)
    ordered = np.sort(np.where(is_fill(sample), np.nan, sample), axis=0)
    ranks = np.cumsum(np.diff(ordered, axis=0, prepend=np.float32(-np.inf)) > 0, axis=0, dtype=np.int16)
    places = np.arange(sample.shape[1])
    low, high = (ordered[(ranks >= share * ranks[-1]).argmax(axis=0), places] for share in (0.1, 0.9))
    return low, high, ranks[-1] >= _FEWEST_DISTINCT
