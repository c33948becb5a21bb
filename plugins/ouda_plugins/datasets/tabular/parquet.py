"""Parquet files, through polars."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars

from ouda_core import UserError
from ouda_plugins.datasets.tabular.grid import Grid


@dataclass(kw_only=True)
class FrameGrid(Grid):
    frame: polars.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, row: int) -> str:
        return f"{self.path}, row {row} (counting from 0)"

    def cells(self, row: int) -> list[str]:
        return list(map(_text, self.frame.row(row)))

    def column(self, place: int) -> list[str]:
        return list(map(_text, self.frame.to_series(place)))

    def numbers(self, rows: slice, places: Sequence[int], *, decimal_comma: bool) -> np.ndarray:
        chosen = self.frame[rows, list(places)]
        if not all(kind.is_numeric() or kind == polars.Boolean for kind in chosen.dtypes):
            raise ValueError("not all columns hold numbers")
        return chosen.cast(polars.Float64).to_numpy()


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)


def read_parquet(path: Path) -> Grid:
    try:
        with path.open("rb") as file:  # Given a name, polars would expand `[`, `*` and `?` in it.
            frame = polars.read_parquet(file)
    except (OSError, polars.exceptions.PolarsError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error}") from None
    return FrameGrid(path=path, header=[name.strip() for name in frame.columns], frame=frame)
