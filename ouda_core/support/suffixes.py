"""What a path is, by its name. It imports no torch, since configs are read without."""

from pathlib import Path


def is_onnx_file(value: object) -> bool:
    return isinstance(value, str | Path) and str(value).lower().endswith(".onnx")
