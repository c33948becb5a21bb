"""Samples, known by their content. Saved models and checkpoints hold these hashes, so none may change."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ouda_core.interfaces.dataset import Samples
from ouda_core.support.errors import UserError
from ouda_core.support.hashing import fingerprint

DIGEST_BYTES = 16


def digests(inputs: np.ndarray | Sequence[Path]) -> list[bytes]:
    """One hash of each sample's content, whatever its name or place."""
    if isinstance(inputs, np.ndarray) and inputs.dtype == object:
        return [hashlib.sha256(ascii(row).encode()).digest()[:DIGEST_BYTES] for row in inputs.tolist()]
    if isinstance(inputs, np.ndarray):
        layout = f"{inputs.dtype}{inputs.shape[1:]}".encode()
        return [hashlib.sha256(layout + row.tobytes()).digest()[:DIGEST_BYTES] for row in np.asarray(inputs)]
    try:
        return [hashlib.sha256(Path(file).read_bytes()).digest()[:DIGEST_BYTES] for file in inputs]
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}") from error


def samples_fingerprint(samples: Samples) -> str:
    """The same for the same samples and labels in the same order, wherever they lie."""
    content = {"digests": torch.frombuffer(bytearray().join(digests(samples.inputs)), dtype=torch.uint8)}
    if samples.labels is not None:
        content["labels"] = torch.tensor(samples.labels, dtype=torch.int64)
    return fingerprint(list(samples.classes), content)


def pair_fingerprints(inputs: Tensor, labels: Tensor) -> list[str]:
    """For a loader's batches, whose samples are seen only once they are prepared."""
    return [fingerprint(int(label), {"": each}) for each, label in zip(inputs, labels, strict=True)]
