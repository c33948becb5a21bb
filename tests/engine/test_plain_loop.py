"""The engine against the speed benchmark's plain loop, which has none of the fast paths."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from ouda_core import Adapter

PLAIN = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/speed/plain_loop.py"))


@pytest.mark.parametrize(
    ("scope", "first_part"), [("bottleneck", "bottleneck"), ("last-stage", "last_stage"), ("all", "body")]
)
def test_mcc_sfd_takes_the_plain_loops_steps(scope, first_part, tmp_path):
    random, labels = np.random.default_rng(0), np.arange(48) % 3
    source, *targets = random.integers(256, size=(3, 48, 32, 32, 3), dtype=np.uint8)
    np.savez(tmp_path / "source.npz", x=source, y=labels)
    backbone = {"name": "timm", "model": "resnet10t", "pretrained": False, "size": 32, "iterations": 5}
    method = {"name": "mcc-sfd", "adapt": scope, "iterations": 1}
    adapter = Adapter.fit(
        {"source": str(tmp_path / "source.npz"), "backbone": backbone, "method": method, "device": "cpu"}
    )

    def prepared(pictures):
        # Batch norm rounds differently in each memory layout, and descent magnifies that.
        inputs = adapter._session.engine.prepare(pictures)
        return inputs.contiguous(memory_format=torch.channels_last)

    start, random_state = adapter.export(), adapter.state_dict()["random"]
    network = PLAIN["network"](start, "resnet10t")
    plain = PLAIN["PlainLoop"](network, first_part, prepared(source), torch.tensor(labels), random_state)
    for target in targets:
        adapter.step(target)
        plain.iterate(prepared(target))
    end, weights = adapter.export(), dict(network.named_parameters())
    gap, moved = (
        torch.cat([(end[key] - base[key]).flatten() for key in weights]).norm() for base in (weights, start)
    )
    assert gap < 0.01 * moved
