"""What one key has of its own. All else is the session's, which every key shares."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from ouda_core.drift.witness import Record
from ouda_core.serving.pending import Pending
from ouda_core.support.files import plain_copies

_DROPPED = ":dropped"


class Standing(NamedTuple):
    """Enough to rank a key without reading its state. The worst is the largest."""

    alarm: bool = False
    drift: float = 0.0
    samples: int = 0


class KeyState(NamedTuple):
    adapted: bytes
    """How its engine differs from the one that all keys start from. Keys that are alike have equal bytes."""
    steps: int
    at_rest: bool
    """Whether its method waits for a drift, and its own answers are served."""
    records: Mapping[str, Record]
    pending: Pending | None
    """None until it is given ids."""
    standing: Standing

    def packed(self) -> bytes:
        """All but the standing."""
        parts = {**self.records, "pending": self.pending.state() if self.pending else {}}
        arrays = {
            f"{part}.{name}": np.asarray(each, order="C")
            for part, record in parts.items()
            for name, each in record.items()
        }
        own = {
            "adapted": np.frombuffer(self.adapted, np.uint8),
            "steps": np.array([self.steps, self.at_rest]),
        }
        return safetensors.numpy.save(arrays | own)

    @classmethod
    def unpacked(cls, packed: bytes, standing: Standing) -> "KeyState":
        arrays, records, pending = safetensors.numpy.load(packed), dict[str, dict[str, np.ndarray]](), None
        adapted, (steps, at_rest) = arrays.pop("adapted").tobytes(), arrays.pop("steps").tolist()
        for path, each in arrays.items():
            part, _, name = path.partition(".")
            records.setdefault(part, {})[name] = each
        if "pending" in records:
            (pending := Pending()).restore(records.pop("pending"))
        return cls(adapted, steps, bool(at_rest), records, pending, standing)


def difference(state: Mapping[str, Tensor], start: Mapping[str, Tensor]) -> bytes:
    changed = {name: each for name, each in state.items() if not _is_same(each, start.get(name))}
    if dropped := sorted(start.keys() - state.keys()):
        changed[_DROPPED] = torch.tensor(list(json.dumps(dropped).encode()), dtype=torch.uint8)
    return safetensors.torch.save(plain_copies(changed)) if changed else b""


def with_difference(start: Mapping[str, Tensor], adapted: bytes) -> dict[str, Tensor]:
    changed = safetensors.torch.load(adapted) if adapted else {}
    dropped = json.loads(changed.pop(_DROPPED).numpy().tobytes()) if _DROPPED in changed else ()
    return {name: each for name, each in start.items() if name not in dropped} | changed


def _is_same(tensor: Tensor, other: Tensor | None) -> bool:
    if other is None or (tensor.dtype, tensor.shape, tensor.device) != (
        other.dtype,
        other.shape,
        other.device,
    ):
        return False
    return tensor.data_ptr() == other.data_ptr() or torch.equal(tensor, other)
