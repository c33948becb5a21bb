"""Writing files so that a crash or a full disk leaves the old one whole."""

import glob
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ouda_core.support.errors import UserError

FOREIGN_MODELS = (".onnx", ".ort", ".tflite", ".pb", ".h5", ".keras", ".mlmodel", ".engine", ".gguf", ".pte")
FOREIGN_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".feather", ".json", ".jsonl", ".npy", ".npz", ".onnx")


def refuse_suffix(file: Path, foreign: tuple[str, ...], written: str) -> None:
    """Other programs would take the file for what its name says."""
    if file.suffix.lower() in foreign:
        raise UserError(f"{file} would not be a `{file.suffix}` file, but {written}: choose another suffix")


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a path to write to, which then takes the place of `file` in one move."""
    draft = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(file)
        _sync_folder(file.parent)
    finally:
        draft.unlink(missing_ok=True)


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


def write_text(file: Path, text: str) -> None:
    with replacing(file) as draft:
        draft.write_text(text, encoding="utf-8")


def write_tensors(file: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # Copies, because safetensors refuses tensors that share memory or are not contiguous.
    plain = {
        key: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for key, tensor in tensors.items()
    }
    remove_drafts(file.parent, file.name)
    with replacing(file) as draft:
        draft.write_bytes(safetensors.torch.save(plain, metadata))
