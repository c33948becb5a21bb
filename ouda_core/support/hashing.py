"""Hashes of content."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


def fingerprint(description: Any, tensors: Mapping[str, Tensor] | None = None, *, version: int = 1) -> str:
    """Model files and checkpoints store these, so the same arguments must give the same text for ever."""
    digest = hashlib.sha256(json.dumps([version, description], sort_keys=True).encode())
    for key, tensor in (tensors or {}).items():
        digest.update(key.encode())
        digest.update(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
