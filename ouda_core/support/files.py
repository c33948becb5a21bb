"""Writing files so that a crash or a full disk leaves the old one whole."""

import glob
import os
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.torch
import torch
from filelock import AcquireReturnProxy, FileLock, Timeout
from torch import Tensor

from ouda_core.support.errors import UserError

FOREIGN_MODELS = (
    *(".onnx", ".ort", ".tflite", ".pb", ".h5", ".keras", ".mlmodel", ".engine", ".gguf", ".pte"),
    *(".skops", ".joblib"),
)
FOREIGN_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".feather", ".json", ".jsonl", ".npy", ".npz", ".onnx")


def refuse_suffix(file: Path, foreign: tuple[str, ...], written: str) -> None:
    """Other programs would take the file for what its name says."""
    if file.suffix.lower() in foreign:
        raise UserError(f"{file} would not be a `{file.suffix}` file, but {written}: choose another suffix")


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a path to write to, which then takes the place of `file` in one move, with its permissions."""
    draft = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        if earlier := file.exists() and file.stat():
            draft.touch(0o600)  # Nobody else may open it while it is written.
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if earlier:
            _copy_access(earlier, draft)
        draft.replace(file)
        _sync_folder(file.parent)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(earlier: os.stat_result, draft: Path) -> None:
    if sys.platform != "win32":
        for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(draft, owner, group)
    # What one group was allowed must not pass to another.
    withheld = 0 if draft.stat().st_gid == earlier.st_gid else stat.S_IRWXG
    with suppress(OSError):  # Some file systems have no permissions.
        draft.chmod(stat.S_IMODE(earlier.st_mode) & ~withheld)


def _sync_folder(folder: Path) -> None:
    """A rename outlasts a power cut only once its folder is written. Not every system can do that."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def remove_drafts(folder: Path, name: str | None = None) -> None:
    """Remove what a killed writer left of one file, or of all. No other writer may be at work on them."""
    for draft in folder.glob(f".{glob.escape(name) if name else '*'}.[0-9]*.partial"):
        draft.unlink(missing_ok=True)


def claim(file: Path, *, overwrite: bool, way_out: str = "add --overwrite") -> None:
    """Make sure, before the work, that `file` can be written and that nothing is lost by it."""
    if file.is_dir() or (file.exists() and not file.is_file()):
        raise UserError(f"{file} is a folder or a device: name a file")
    if file.exists() and not overwrite:
        raise UserError(f"{file} exists: choose another name, or {way_out}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=file.parent).close()
    except OSError as error:
        raise UserError(f"{file} cannot be written: {error.strerror}") from error


def lock_for(writer: str, place: Path, marker: Path) -> AcquireReturnProxy:
    """Hold `marker` at once, or say why this run or sweep cannot write to `place`."""
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(marker).acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"another {writer} is writing to {place}") from error
    except OSError as error:
        raise UserError(f"{place} cannot be written: {error.strerror}") from error


def write_text(file: Path, text: str) -> None:
    with replacing(file) as draft:
        draft.write_text(text, encoding="utf-8")


def plain_copies(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses tensors that share memory or are not contiguous."""
    return {
        key: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for key, tensor in tensors.items()
    }


def write_tensors(file: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    remove_drafts(file.parent, file.name)
    with replacing(file) as draft:
        draft.write_bytes(safetensors.torch.save(plain_copies(tensors), metadata))
