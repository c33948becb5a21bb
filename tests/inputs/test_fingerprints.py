"""Saved models hold these hashes, so the values are those of version 0.1.0."""

import numpy as np
import torch
from torch import nn

from ouda_core import Adapter, Samples
from ouda_core.inputs.fingerprints import samples_fingerprint

VECTORS, LABELS = np.arange(6, dtype=np.float32).reshape(3, 2), np.array([0, 1, 0])


def test_a_data_set_keeps_its_fingerprint():
    assert (
        samples_fingerprint(Samples(inputs=VECTORS, labels=LABELS, classes="ab"))
        == "4e201770ec41c57ce7af151928f032e4"
    )


def test_a_loader_keeps_its_fingerprint():
    adapter = Adapter.wrap(nn.Sequential(nn.Linear(2, 2)), source=[(torch.tensor(VECTORS), LABELS)])
    assert adapter._session.engine.source_fingerprint == "ab976d4b2b3d2cc9bbbd65ea964856a0"
