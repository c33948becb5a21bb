"""What a weight file holds, read without running or importing anything that it names."""

import io
import pickle
import pickletools
import tarfile
import threading
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import IO, Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from ouda_core import UserError

_ZIP_START = b"PK\x03\x04"
# Before torch 1.6 a file is a row of pickles: this number, a version, facts of the system, and the contents.
_OLD_START = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
_OLD_PICKLES = 4
_RESAVE = (
    "If you trust the file, convert it where its code can be imported: read it with "
    "`torch.load(file, map_location='cpu', weights_only=False)`, and `torch.save` the state dict alone"
)
# torch's list of what may be unpickled is the whole process's.
_ALLOWING = threading.Lock()


class _LeftOut:
    """Is built in place of each object that is no tensor or plain value: arguments, NumPy scalars, paths.

    It yields a `Counter`, the one type that torch's safe reader will both fill with items and hand any
    state to. So a dict of the script's own class keeps its entries, and all else about an object is dropped.
    """

    def __new__(cls, *arguments: Any) -> Any:
        entries: Counter[Any] = Counter()
        vars(entries)["__setstate__"] = lambda state: None
        return entries


def is_left_out(value: Any) -> bool:
    """Whether the value is, or holds, an object that was not read."""
    if value is _LeftOut or (isinstance(value, Counter) and "__setstate__" in vars(value)):
        return True
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return any(map(is_left_out, inside))


def read_checkpoint(file: Path) -> Any:
    try:
        if file.suffix == ".safetensors":
            return safetensors.torch.load_file(file)
        return _read_pickled(file)
    except (OSError, SafetensorError) as error:
        raise _unreadable(file, str(error)) from error


def _unreadable(file: Path, cause: str) -> UserError:
    return UserError(f"{file} cannot be read as a state dict: {cause}")


def _read_pickled(file: Path) -> Any:
    with file.open("rb") as opened:
        start = opened.read(len(_OLD_START))
    is_old = start == _OLD_START
    if not start.startswith((_ZIP_START, pickle.PROTO)):
        raise _unreadable(file, _other_format(file))
    try:
        scanned = _as_zip(file) if start.startswith(pickle.PROTO) else file
        with _ALLOWING, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected pickle protocol")
            names = torch.serialization.get_unsafe_globals_in_checkpoint(scanned)
            with torch.serialization.safe_globals([(_LeftOut, name) for name in names]):
                return torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, UnicodeDecodeError, TypeError, AttributeError) as error:
        age = "has the format from before torch 1.6, and " if is_old else ""
        raise _unreadable(
            file, f"it {age}is pickled in a way that cannot be read safely. {_RESAVE}"
        ) from error
    except (RuntimeError, EOFError, LookupError, ValueError, AssertionError) as error:
        if "torchscript" in str(error):
            way_out = "If you trust it, `torch.save` what `torch.jit.load(file).state_dict()` gives"
            raise _unreadable(file, f"it is TorchScript, which holds code. {way_out}") from error
        raise _unreadable(file, "it is cut short or damaged, or `torch.save` did not write it") from error


def _other_format(file: Path) -> str:
    if _is_torch_tar(file):
        return f"it has a tar format from before torch 1.6, which cannot be read safely. {_RESAVE}"
    return "`torch.save` did not write it, and its name does not end in .safetensors"


def _is_torch_tar(file: Path) -> bool:
    try:
        with tarfile.open(file, "r:") as archive:
            return "storages" in archive.getnames()
    except tarfile.TarError:
        return False


def _as_zip(file: Path) -> IO[bytes]:
    """The pickled contents of a file from before torch 1.6, in the only form that torch scans."""
    with file.open("rb") as opened:
        for _ in range(_OLD_PICKLES):
            start = opened.tell()
            list(pickletools.genops(opened))
        length = opened.tell() - start
        opened.seek(start)
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            archive.writestr("old/data.pkl", opened.read(length))
            archive.writestr("old/version", "3")
    return io.BytesIO(zipped.getvalue())
