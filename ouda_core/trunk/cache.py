"""The disk cache of trunk outputs and source models. Everything in it is keyed by content."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock
from torch import Tensor

from ouda_core.inputs.fingerprints import DIGEST_BYTES
from ouda_core.support.hashing import fingerprint
from ouda_core.support.progress import tracked

# Raise it when the same inputs and weights would give other cached values.
_VERSION = 1
_CHUNK = 16
_KEY = "[0-9a-f]" * 32


def cache_folder() -> Path:
    return Path(os.environ.get("OUDA_CACHE") or platformdirs.user_cache_dir("ouda")).expanduser()


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    key: str
    files: list[Path]
    lock: Path
    size: int
    """In bytes."""
    written: float

    def remove(self) -> None:
        """Waits for a process that is filling the entry. One that only reads it keeps its memory map."""
        with FileLock(self.lock):
            for file in self.files:
                file.unlink(missing_ok=True)


def cache_entries() -> list[CacheEntry]:
    """Only what ouda wrote, since the folder may be shared with other things."""
    found = [
        ("features", folder.name, [folder / "index", folder / "rows"], folder / "lock")
        for folder in sorted((cache_folder() / "features").glob(_KEY))
    ]
    models = cache_folder() / "models"
    for key in sorted({file.name.lstrip(".")[:32] for file in models.glob(f"*{_KEY}.safetensors*")}):
        found.append(("source model", key, list(models.glob(f"*{key}.safetensors*")), models / f"{key}.lock"))
    entries = []
    for kind, key, files, lock in found:
        with suppress(FileNotFoundError):  # Cleared, or being renamed by another process.
            if stats := [file.stat() for file in files if file.exists()]:
                size, written = sum(each.st_size for each in stats), max(each.st_mtime for each in stats)
                entries.append(CacheEntry(kind, key, files, lock, size, written))
    return entries


def cache_key(description: Any, tensors: Mapping[str, Tensor]) -> str:
    return fingerprint(description, tensors, version=_VERSION)


class OutputStore:
    """One trunk's outputs, a row for each sample that it has ever seen, in a file that only grows.

    A row counts once its digest follows it into the index, so an interrupted fill keeps its work.
    """

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._rows, self._index, self._lock = folder / "rows", folder / "index", FileLock(folder / "lock")
        self._shape = shape
        self._row_bytes = 4 * int(np.prod(shape))

    def fill(
        self, digests: Sequence[bytes], compute: Callable[[np.ndarray], Tensor], description: str
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the memory-mapped rows, each sample's place among them, and how many were computed."""
        with self._lock, self._rows.open("ab") as rows, self._index.open("ab") as index:
            count = min(index.tell() // DIGEST_BYTES, rows.tell() // self._row_bytes)
            index.truncate(count * DIGEST_BYTES)
            rows.truncate(count * self._row_bytes)
            known = self._index.read_bytes()
            places = {known[row * DIGEST_BYTES : (row + 1) * DIGEST_BYTES]: row for row in range(count)}
            missing = list({each: row for row, each in enumerate(digests) if each not in places}.values())
            for start in tracked(range(0, len(missing), _CHUNK), description):
                chunk = missing[start : start + _CHUNK]
                rows.write(compute(np.array(chunk)).float().cpu().numpy().tobytes())
                rows.flush()
                index.write(b"".join(digests[row] for row in chunk))
                index.flush()
                places |= {digests[row]: count + start + offset for offset, row in enumerate(chunk)}
            mapped = np.memmap(self._rows, np.float32, "r", shape=(count + len(missing), *self._shape))
        return mapped, np.array([places[each] for each in digests]), len(missing)
