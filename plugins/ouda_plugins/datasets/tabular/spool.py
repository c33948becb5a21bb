"""A long list of rows that takes little memory."""

import marshal
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

_BLOCK_ROWS = 4096


class Spool(Sequence[str]):
    """Full blocks of rows go to a scratch file. Reading in order is quick."""

    def __init__(self) -> None:
        self._file: Any = None
        self._places: list[tuple[int, int]] = []
        self._last: list[str] = []
        self._loaded: tuple[int, list[str]] = (-1, [])

    def append(self, row: str) -> None:
        if len(self._last) == _BLOCK_ROWS:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._places.append((self._file.seek(0, 2), self._file.write(marshal.dumps(self._last))))
            self._last = []
        self._last.append(row)

    def pop(self) -> str:
        """Only the row that was appended last."""
        return self._last.pop()

    def __len__(self) -> int:
        return len(self._places) * _BLOCK_ROWS + len(self._last)

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, range):
            return [self._block(row // _BLOCK_ROWS)[row % _BLOCK_ROWS] for row in rows]
        return self._block(rows // _BLOCK_ROWS)[rows % _BLOCK_ROWS]

    def __iter__(self) -> Iterator[str]:
        for number in range(len(self._places) + 1):
            yield from self._block(number)

    def _block(self, number: int) -> list[str]:
        if number == len(self._places):
            return self._last
        if self._loaded[0] != number:
            start, size = self._places[number]
            self._file.seek(start)
            self._loaded = number, marshal.loads(self._file.read(size))
        return self._loaded[1]
